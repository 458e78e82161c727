"""Runs standard input through the default handler: client.py ADDRESS < payload > output"""

import sys
import time

import grpc
from threadmill.v1 import executor_pb2, executor_pb2_grpc

ATTEMPTS = 100


def submit(stub: executor_pb2_grpc.ExecutorServiceStub, payload: bytes) -> executor_pb2.Task:
    request = executor_pb2.SubmitRequest(payload=payload, wait=True)
    for _ in range(ATTEMPTS):
        try:
            return stub.Submit(request).task
        except grpc.RpcError as error:
            # RESOURCE_EXHAUSTED can also mean "too large", so the reason decides.
            trailers = dict(error.trailing_metadata())
            if trailers.get("threadmill-reason") not in ("POOL_FULL", "PENDING_LIMIT"):
                raise
            print("the pool is full; retrying", file=sys.stderr)
            time.sleep(int(trailers.get("grpc-retry-pushback-ms", 250)) / 1000)
    raise TimeoutError("the pool stayed full")


def main(address: str) -> None:
    # By default gRPC refuses a reply above 4 MiB.
    with grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)]) as channel:
        stub = executor_pb2_grpc.ExecutorServiceStub(channel)
        task = submit(stub, sys.stdin.buffer.read())
        if task.state != executor_pb2.TASK_STATE_SUCCEEDED:
            sys.exit(f"{executor_pb2.TaskState.Name(task.state)}: {task.failure.message}")
        sys.stdout.buffer.write(task.output)

        for pool in stub.Stats(executor_pb2.StatsRequest()).pools:
            print(f"pool {pool.name}: {pool.completed_task_count} completed", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1])
