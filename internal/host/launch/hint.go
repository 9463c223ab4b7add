package launch

import (
	"context"
	"encoding/base64"
)

type hintKey struct{}

// WithHint gives an agent that is started under the context some bytes, which [Announce] returns to it. They arrive
// a round trip before anything on its standard input can, since sshd accepts no input until the command has started.
// They are part of the command line, which every user of the host may see.
func WithHint(ctx context.Context, hint []byte) context.Context {
	return context.WithValue(ctx, hintKey{}, base64.StdEncoding.EncodeToString(hint))
}

func hintOf(ctx context.Context) string {
	hint, _ := ctx.Value(hintKey{}).(string)
	return hint
}
