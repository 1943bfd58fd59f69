#!/bin/sh
# Makes these files anew, with the tools that users make theirs with.
set -e
cd "$(dirname "$0")"
rm -f ./*.pem ./*.jks ./*.p12
tool() { keytool -J-XX:TieredStopAtLevel=1 -noprompt "$@"; }

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ca.key -out ca.pem -subj /CN=authority -days 36500
openssl req -newkey rsa:2048 -nodes -keyout key.pem -subj /CN=client |
	openssl x509 -req -CA ca.pem -CAkey ca.key -set_serial 2 -days 36500 -out client.pem
rm ca.key

openssl pkcs8 -topk8 -in key.pem -v2 aes-256-cbc -passout pass:key-sécret -out key-aes.pem
openssl pkcs8 -topk8 -in key.pem -v1 PBE-SHA1-3DES -passout pass:key-sécret -out key-3des.pem
openssl pkcs8 -topk8 -in key.pem -scrypt -passout pass:key-sécret -out key-scrypt.pem
openssl rsa -in key.pem -traditional -aes256 -passout pass:key-sécret -out key-traditional.pem

openssl pkcs12 -export -in client.pem -inkey key.pem -certfile ca.pem -name client -passout pass:store-secret -out openssl.p12
for type in jks p12; do
	kind=JKS keypass=key-secret
	[ $type = jks ] || kind=PKCS12 keypass=store-secret
	tool -importcert -alias ca -file ca.pem -keystore trust.$type -storetype $kind -storepass store-secret
	cp trust.$type both.$type
	tool -importkeystore -srckeystore openssl.p12 -srcstorepass store-secret -srcalias client \
		-destkeystore both.$type -deststoretype $kind -deststorepass store-secret -destkeypass $keypass
done
tool -J-Dkeystore.pkcs12.legacy -importkeystore -srckeystore openssl.p12 -srcstorepass store-secret \
	-destkeystore java8.p12 -deststoretype PKCS12 -deststorepass store-secret
tool -genkeypair -keyalg DSA -alias old -dname CN=old -keystore dsa.jks -storetype JKS -storepass store-secret -keypass store-secret
