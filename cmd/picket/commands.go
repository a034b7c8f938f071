package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"
)

func commands() []*cobra.Command {
	return []*cobra.Command{
		demoCommand(),
		serverCommand(),
		consoleCommand(),
		proxyCommand(),
		replayCommand(),
		rulesCommand(),
		versionCommand(),
	}
}

// openInput opens a file argument, where "-" is standard input.
func openInput(cmd *cobra.Command, name string) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(name)
}
