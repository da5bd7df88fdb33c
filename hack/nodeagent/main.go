//go:build linux

// Nodeagent supplies what the local node lacks beside a real cluster: a provisioner of volumes,
// and a way to its API server from the machine's own network.
package main

import (
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	volumes := flag.String("volumes", "", "directory for the volumes' image files and mount points")
	api := flag.String("api", "", "loopback address of the API server, which is offered in the outer network too")
	outer := flag.String("outer-network", "", "file of the machine's network namespace")
	flag.Parse()
	if err := run(*volumes, *api, *outer); err != nil {
		fmt.Fprintln(os.Stderr, "nodeagent:", err)
		os.Exit(1)
	}
}

func run(volumes, api, outerNetwork string) error {
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, manager.Options{Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	listener, err := listenIn(outerNetwork, api)
	if err != nil {
		return err
	}
	if err := mgr.Add(forwarder{listener: listener, target: api}); err != nil {
		return err
	}
	if err := addProvisioner(mgr, disks{dir: volumes}); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
