package main

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/picket/picket/internal/replay"
)

type replayFlags struct {
	rulesFile string
	reader    ruleFileReader
	asJSON    bool
}

func replayCommand() *cobra.Command {
	var flags replayFlags
	cmd := &cobra.Command{
		Use:   "replay FILE",
		Short: "Run recorded traffic through a Guard on a virtual clock",
		Long: "Run a trace, gzipped or not, through a real Guard on a virtual clock.\n\n" +
			"The status is 1 if an answer is not as the trace wants.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return flags.run(cmd, args[0]) },
	}
	cmd.Flags().StringVar(&flags.rulesFile, "rules", "", "a rule `file` to apply in place of the trace's own rules")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, `print {"line":N,"got":{...}} for each call and probe`)
	flags.reader.addFlags(cmd)
	return cmd
}

func (f *replayFlags) run(cmd *cobra.Command, name string) error {
	options := replay.TraceOptions{Warn: func(line int, message string) {
		fmt.Fprintf(cmd.ErrOrStderr(), "picket: warning: %s: line %d: %s\n", inputName(name), line, message)
	}}
	if f.rulesFile == "-" && name == "-" {
		return usagef("the rules and the traffic cannot both come from standard input")
	}
	if f.rulesFile != "" {
		doc, err := f.reader.read(cmd, f.rulesFile)
		if err != nil {
			return err
		}
		printRuleWarnings(cmd, f.rulesFile, doc.Warnings)
		options.Rules = &doc.Rules
	}
	in, err := openInput(cmd, name)
	if err != nil {
		return err
	}
	defer in.Close()
	text, err := replay.Text(in)
	if err != nil {
		return fmt.Errorf("%s: %w", inputName(name), err)
	}

	out := bufio.NewWriter(cmd.OutOrStdout())
	if f.asJSON {
		options.Answers = out
	}
	summary, err := replay.Trace(cmd.Context(), text, options)
	if err == nil && !f.asJSON {
		err = summary.WriteText(out)
	}
	if err = errors.Join(err, out.Flush()); err != nil {
		return fmt.Errorf("%s: %w", inputName(name), err)
	}
	for _, difference := range summary.Differences {
		fmt.Fprintf(cmd.ErrOrStderr(), "picket: %s\n", difference)
	}
	if summary.Differing > 0 {
		return fmt.Errorf("%d of %d answers are not as the trace wants", summary.Differing, summary.Compared)
	}
	return nil
}
