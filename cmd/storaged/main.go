// Command storaged is Cordwood's storage daemon and its offline tools.
package main

import (
	"os"

	"github.com/cordwood-io/cordwood/storaged"
)

func main() { os.Exit(storaged.Main()) }
