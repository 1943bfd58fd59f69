#!/usr/bin/env bash
# Runs ZooKeeper server $ID in its container, or with "check" tests that it serves clients.
set -euo pipefail

if [[ ${1:-} == check ]]; then
  exec 3<>/dev/tcp/127.0.0.1/2181
  printf srvr >&3
  grep '^Mode: ' <&3
  exit
fi

echo "$ID" >/data/myid
# A peer's name does not resolve until its container starts, so failed look-ups are not cached.
exec java -Xmx256m -Dsun.net.inetaddr.negative.ttl=0 \
  -Dorg.slf4j.simpleLogger.log.org.apache.zookeeper.server.NIOServerCnxn=warn \
  -Dslf4j.provider=org.slf4j.simple.SimpleServiceProvider -cp 'lib/*' \
  org.apache.zookeeper.server.quorum.QuorumPeerMain /opt/server/zookeeper.properties
