import com.google.protobuf.ByteString;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.util.Objects;
import threadmill.v1.ExecutorServiceGrpc;
import threadmill.v1.ExecutorServiceGrpc.ExecutorServiceBlockingStub;
import threadmill.v1.PoolStats;
import threadmill.v1.StatsRequest;
import threadmill.v1.SubmitRequest;
import threadmill.v1.Task;
import threadmill.v1.TaskState;

/** Runs standard input through the default handler: {@code Client ADDRESS < payload > output}. */
public final class Client {
  private static final int ATTEMPTS = 100;

  private Client() {}

  private static String trailer(StatusRuntimeException error, String name, String fallback) {
    Metadata trailers = Objects.requireNonNullElseGet(error.getTrailers(), Metadata::new);
    String value = trailers.get(Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER));
    return Objects.requireNonNullElse(value, fallback);
  }

  private static Task submit(ExecutorServiceBlockingStub stub, ByteString payload)
      throws InterruptedException {
    SubmitRequest request = SubmitRequest.newBuilder().setPayload(payload).setWait(true).build();
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
      try {
        return stub.submit(request).getTask();
      } catch (StatusRuntimeException error) {
        // RESOURCE_EXHAUSTED can also mean "too large", so the reason decides.
        String reason = trailer(error, "threadmill-reason", "");
        if (!reason.equals("POOL_FULL") && !reason.equals("PENDING_LIMIT")) {
          throw error;
        }
        System.err.println("the pool is full; retrying");
        Thread.sleep(Long.parseLong(trailer(error, "grpc-retry-pushback-ms", "250")));
      }
    }
    throw new IllegalStateException("the pool stayed full");
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    ManagedChannel channel =
        ManagedChannelBuilder.forTarget(args[0])
            .usePlaintext()
            .maxInboundMessageSize(Integer.MAX_VALUE) // By default, 4 MiB.
            .build();
    try {
      ExecutorServiceBlockingStub stub = ExecutorServiceGrpc.newBlockingStub(channel);
      Task task = submit(stub, ByteString.readFrom(System.in));
      if (task.getState() != TaskState.TASK_STATE_SUCCEEDED) {
        throw new IllegalStateException(task.getState() + ": " + task.getFailure().getMessage());
      }
      task.getOutput().writeTo(System.out);
      System.out.flush();

      for (PoolStats pool : stub.stats(StatsRequest.getDefaultInstance()).getPoolsList()) {
        System.err.printf("pool %s: %d completed%n", pool.getName(), pool.getCompletedTaskCount());
      }
    } finally {
      channel.shutdownNow();
    }
  }
}
