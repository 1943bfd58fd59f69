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
# ZooKeeper 3.4 looks each name up only once, so it waits for them, though not for a peer that is down.
if compgen -G 'lib/zookeeper-3.4.*' >/dev/null; then
  for peer in zookeeper-{1,2,3}; do
    until getent hosts "$peer" >/dev/null || ((SECONDS > 30)); do sleep 0.5; done
  done
fi
exec java -Xmx256m -Dsun.net.inetaddr.negative.ttl=0 \
  -Dorg.slf4j.simpleLogger.log.org.apache.zookeeper.server.NIOServerCnxn=warn \
  -Dslf4j.provider=org.slf4j.simple.SimpleServiceProvider -Dlog.level=INFO -cp '.:lib/*' \
  org.apache.zookeeper.server.quorum.QuorumPeerMain /opt/server/zookeeper.properties
