// Client runs standard input through the default handler:
//
//	client ADDRESS < payload > output
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	_ "google.golang.org/grpc/health" // Without it, a service config's healthCheckConfig does nothing.
	"google.golang.org/grpc/metadata"

	pb "threadmill.example/api/threadmillv1"
)

const attempts = 100

func submit(ctx context.Context, client pb.ExecutorServiceClient, payload []byte) (*pb.Task, error) {
	request := &pb.SubmitRequest{Payload: payload, Wait: true}
	for attempt := 0; attempt < attempts; attempt++ {
		var trailers metadata.MD
		response, err := client.Submit(ctx, request, grpc.Trailer(&trailers))
		// ResourceExhausted can also mean "too large", so the reason decides.
		reason := strings.Join(trailers.Get("threadmill-reason"), "")
		if reason != "POOL_FULL" && reason != "PENDING_LIMIT" {
			return response.GetTask(), err
		}
		log.Print("the pool is full; retrying")
		pause, err := strconv.Atoi(strings.Join(trailers.Get("grpc-retry-pushback-ms"), ""))
		if err != nil {
			pause = 250
		}
		time.Sleep(time.Duration(pause) * time.Millisecond)
	}
	return nil, errors.New("the pool stayed full")
}

func run(ctx context.Context, address string) error {
	config := os.Getenv("SERVICE_CONFIG")
	if config == "" {
		config = "{}"
	}
	// By default gRPC refuses a reply above 4 MiB.
	connection, err := grpc.Dial(address, grpc.WithInsecure(), grpc.WithDefaultServiceConfig(config),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return err
	}
	defer connection.Close()
	client := pb.NewExecutorServiceClient(connection)

	payload, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	task, err := submit(ctx, client, payload)
	if err != nil {
		return err
	}
	if task.State != pb.TaskState_TASK_STATE_SUCCEEDED {
		return fmt.Errorf("%s: %s", task.State, task.Failure.GetMessage())
	}
	if _, err := os.Stdout.Write(task.Output); err != nil {
		return err
	}

	stats, err := client.Stats(ctx, &pb.StatsRequest{})
	for _, pool := range stats.GetPools() {
		log.Printf("pool %s: %d completed", pool.Name, pool.CompletedTaskCount)
	}
	return err
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: client ADDRESS < payload > output")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
