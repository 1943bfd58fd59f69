"""Appends each message's value to a file, as a member of a consumer group:

    zkconsumer run --consumer.config examples/consumer.properties --topic orders -- \\
        python3 examples/python/worker.py orders.txt
"""
import base64
import json
import sys


def handle(message, out):
    value = message["value"] or ""
    is_binary = message.get("value_encoding") == "base64"
    out.write((base64.b64decode(value) if is_binary else value.encode()) + b"\n")
    out.flush()


with open(sys.argv[1], "ab") as out:
    for line in sys.stdin:
        message = json.loads(line)
        answer = {"id": message["id"]}
        try:
            handle(message, out)
        except Exception as error:
            answer["error"] = repr(error)
        print(json.dumps(answer), flush=True)
