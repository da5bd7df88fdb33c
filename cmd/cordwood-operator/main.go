// Command cordwood-operator gives each Topic its daemons and volumes.
package main

import (
	"os"

	"github.com/cordwood-io/cordwood/controllers"
)

func main() {
	if controllers.Command().Execute() != nil {
		os.Exit(1)
	}
}
