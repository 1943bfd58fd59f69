//go:build unix

package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/test/history"
)

// commandVariable holds arguments, and turns the test binary into the command.
const commandVariable = "ZKCONSUMER_CHAOS_COMMAND"

var movesFlag = flag.Int("chaos.moves", 0, "the number of switches and rollbacks in TestMigration; 0 skips it")

func runCommand(line string) {
	os.Exit(cli.Run(context.Background(), strings.Fields(line), cli.Env{Stdout: os.Stdout, Stderr: os.Stderr}))
}

// TestMigration switches and rolls back in turn, and kills the command and a
// member during each move. The coordinator keeps no ledger of owners, so the
// members' journals are judged alone.
func TestMigration(t *testing.T) {
	if *movesFlag == 0 {
		t.Skip("give -chaos.moves")
	}
	t.Parallel()
	r := newRun(t, calmScenario(t), seed(t))
	g, err := r.newGroup(r.ctx, map[string]string{"auto.offset.reset": "largest"})
	if err != nil {
		t.Fatal(err)
	}
	for range (*movesFlag + 1) / 2 {
		for _, move := range []string{"switch", "rollback"} {
			inject(r, g.name, g, fault[*group]{name: move, inject: func(g *group, ctx context.Context) error { return g.move(ctx, move) }})
		}
	}
	r.fail(g.finish(r.ctx))

	h := g.record
	h.Journals = map[string][]history.Event{}
	for _, ack := range g.load.Acks() {
		h.Acked = append(h.Acked, history.Message{Partition: ack.Partition, Offset: ack.Offset, Value: ack.Value})
	}
	for _, m := range g.all {
		h.Journals[m.name], err = history.ReadJournal(m.journal)
		r.fail(err)
	}
	report := history.Check(h)
	if lost := report.Violations[history.Loss]; len(lost) > 0 {
		t.Errorf("%d messages are lost: %s", len(lost), lost[0])
	}
	r.fail(soleOwners(h.Journals))
	t.Logf("%s; %d messages, %d repeated", r.tally(), report.Acked, report.Repeats)
}

func (g *group) move(ctx context.Context, name string) error {
	command := func() *exec.Cmd {
		cmd := exec.CommandContext(ctx, g.binary)
		cmd.Env = append(os.Environ(), fmt.Sprintf("%s=migrate %s --zookeeper %s --group %s", commandVariable, name, g.cluster.Connect(), g.name))
		return cmd
	}
	marker := func() string {
		data, _ := g.cluster.Znodes().Get("/consumers/" + g.name + "/migration") // none at first
		return data
	}
	before, first := marker(), command()
	if err := first.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); marker() == before && time.Now().Before(deadline) && ctx.Err() == nil; {
		hold(ctx, time.Millisecond)
	}
	pause(ctx, g.random, 40*time.Millisecond)
	_ = first.Process.Kill() // it may have ended
	_ = first.Wait()
	g.drop(g.pick()).kill()
	err := g.join()
	if out, runErr := command().CombinedOutput(); runErr != nil {
		err = errors.Join(err, fmt.Errorf("%w: %s", runErr, out))
	}
	hold(ctx, 5*commitInterval)
	return err
}

// soleOwners fails if a member took a message after the partition's next assignment.
func soleOwners(journals map[string][]history.Event) error {
	type event struct {
		history.Event
		member string
	}
	var events []event
	for member, journal := range journals {
		for _, e := range journal {
			events = append(events, event{e, member})
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.At.Compare(b.At) })
	owners := map[int32]string{}
	for _, e := range events {
		if e.Kind == history.Assigned {
			owners[e.Partition] = e.member
		} else if e.Kind == history.Took && owners[e.Partition] != e.member {
			return fmt.Errorf("%s took %+v, while %s owned the partition", e.member, e.Message, owners[e.Partition])
		}
	}
	return nil
}
