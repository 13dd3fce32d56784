package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"example.com/grebe/internal/auth"
)

func tokenCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "token",
		Short:   "Make a token for a client, and its hash for the access file",
		Example: "  flightsrv token",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			token, hash := auth.NewToken()
			return report(call{out: cmd.OutOrStdout(), json: asJSON}, map[string]string{"token": token, "hash": hash}, func(map[string]string) {
				fmt.Fprintf(cmd.OutOrStdout(), "token: %s\nhash:  %s\n", token, hash)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
