#!/usr/bin/env bash
# Runs broker $ID of Kafka $VERSION on $PORT in its container, or with "check" tests that it is ready.
set -euo pipefail

kraft() { ((${VERSION%%.*} >= 4)); }

registered() {
  local server
  for server in zookeeper-{1,2,3}; do
    (exec 3<>"/dev/tcp/$server/2181" && printf dump >&3 && grep "/brokers/ids/$ID\$" <&3) && return
  done
  return 1
}

# answers sends an empty request, Metadata v0 or under KRaft ApiVersions v0, and reads the reply.
answers() {
  exec 3<>"/dev/tcp/127.0.0.1/$PORT"
  if kraft; then
    printf '\x00\x00\x00\x0a\x00\x12\x00\x00\x00\x00\x00\x01\x00\x00' >&3
  else
    printf '\x00\x00\x00\x0e\x00\x03\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00' >&3
  fi
  local size
  size=$((0x$(head -c 4 <&3 | od -An -tx1 | tr -d ' ')))
  ((size > 0 && $(head -c "$size" <&3 | wc -c) == size))
}

if [[ ${1:-} == check ]]; then
  kraft || registered
  answers
  exit
fi

config=/data/server.properties
{
  sed "s/replication.factor=2/replication.factor=${REPLICAS:-2}/" kafka.properties
  echo "broker.id=$ID"
  listeners="PLAINTEXT://:$PORT"
  if kraft; then
    roles=broker
    if ((ID == 1)); then
      roles+=,controller listeners+=,CONTROLLER://127.0.0.1:9000
    fi
    echo "process.roles=$roles"
    echo "controller.listener.names=CONTROLLER"
    echo "controller.quorum.voters=1@127.0.0.1:9000"
  else
    echo "zookeeper.connect=zookeeper-1:2181,zookeeper-2:2181,zookeeper-3:2181"
    echo "zookeeper.connection.timeout.ms=60000"
  fi
  if [[ $VERSION == 0.8.* ]]; then
    echo "port=$PORT"
    echo "advertised.host.name=127.0.0.1"
  else
    echo "listeners=$listeners"
    echo "advertised.listeners=PLAINTEXT://127.0.0.1:$PORT"
  fi
} >"$config"

java=(java -Xmx512m -Dlog.level=INFO -cp '.:lib/*')
if kraft; then
  "${java[@]}" kafka.tools.StorageTool format --ignore-formatted -t "${CLUSTER_ID:-emtjb25zdW1lci1sb2NhbA}" -c "$config"
fi
exec "${java[@]}" kafka.Kafka "$config"
