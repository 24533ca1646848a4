package sentinel_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/baton/baton/sentinel"
)

// This looks at a group once. No Sentinel runs at the address, so there is a problem in place of a master.
func Example() {
	ctx, stop := context.WithTimeout(context.Background(), 10*time.Second)
	defer stop()
	watcher, err := sentinel.New(sentinel.Config{
		Sentinels: []string{"127.0.0.1:1"},
		Publish: func(s *sentinel.Snapshot) {
			if s.State == sentinel.Serving || len(s.Problems) > 0 {
				stop()
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	watcher.Run(ctx)

	s := watcher.Snapshot()
	if s.State == sentinel.Serving {
		fmt.Println("the master is", s.Master.Name)
	}
	for _, problem := range s.Problems {
		fmt.Println(problem.Cause)
	}
	// Output: Sentinel 127.0.0.1:1: connection refused
}
