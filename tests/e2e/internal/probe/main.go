// Command probe is the test node's pause container. Given a name, it prints the addresses that a pod finds for it.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	if len(os.Args) == 1 {
		<-ctx.Done()
		return
	}
	addresses, err := net.DefaultResolver.LookupHost(ctx, os.Args[1])
	stop()
	if err != nil {
		log.Fatal(err)
	}
	for _, address := range addresses {
		fmt.Println(address)
	}
}
