// Command kubectl-cordwood is the kubectl plugin for Cordwood Topics.
package main

import (
	"os"

	"github.com/cordwood-io/cordwood/internal/plugin"
)

func main() { os.Exit(plugin.Main(os.Args)) }
