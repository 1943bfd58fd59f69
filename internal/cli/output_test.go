package cli

import (
	"strings"
	"testing"
)

func TestNamesCannotReachTheTerminal(t *testing.T) {
	const name = "é\x1b[2J\u009b\u202e\n"
	if got, want := safe(name+"\xff"), `é\x1b[2J\u009b\u202e\n\xff`; got != want {
		t.Errorf("safe gave %q, want %q", got, want)
	}
	var out strings.Builder
	if err := printJSON(&out, name); err != nil || out.String() != `"é\u001b[2J\u009b\u202e\n"`+"\n" {
		t.Errorf("printJSON gave %q, %v", out.String(), err)
	}
}
