package connector

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConfigMergesFirstAndValidatesLast(t *testing.T) {
	path := filepath.Join(t.TempDir(), "app.properties")
	text := "group.id=not-ours\nkafka.zookeeper.connect=${ZK}\nkafka.topic=orders\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := LoadConfig(path, WithPrefix("kafka."))
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := cfg.resolve(); err == nil || !strings.Contains(err.Error(), path+":2: zookeeper.connect") || !strings.Contains(err.Error(), "group.id: required") {
		t.Errorf("before Set: got %v", err)
	}
	if err := errors.Join(cfg.Set("zookeeper.connect", "zk1"), cfg.Set("group.id", " billing ")); err != nil {
		t.Fatal(err)
	}
	if s, _, err := cfg.resolve(); err != nil || s.ZKConnect != "zk1" || s.GroupID != "billing" {
		t.Errorf("after Set: got %+v, %v", s, err)
	}
	if got, want := maps.Collect(cfg.All()), map[string]string{"zookeeper.connect": "zk1", "group.id": "billing", "topic": "orders"}; !maps.Equal(got, want) {
		t.Errorf("All: got %v, want %v", got, want)
	}

	if _, err := LoadConfig(path + ".absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: got %v", err)
	}
	if _, err := ReadConfig(strings.NewReader(text), WithPrefix("kafak.")); err == nil || !strings.Contains(err.Error(), `no key begins with the prefix "kafak."`) {
		t.Errorf("unused prefix: got %v", err)
	}
}

func TestConfigSetAndCopy(t *testing.T) {
	var cfg Config
	if err := cfg.Set("ack.mode", "manual"); err != nil {
		t.Fatal(err)
	}
	if err := cfg.Set("ack.mode", "never"); err == nil || err.Error() != `ack.mode: invalid value "never": want next, manual or delivery` {
		t.Errorf("bad value: got %v", err)
	}
	other := cfg
	if err := other.Set("ack.mode", "next"); err != nil {
		t.Fatal(err)
	}
	if got, ok := cfg.Get("ack.mode"); !ok || got != "manual" {
		t.Errorf("got %q, %v, want manual", got, ok)
	}
	if got := maps.Collect(NewConfig("", "billing").All()); !maps.Equal(got, map[string]string{"group.id": "billing"}) {
		t.Errorf("NewConfig with an empty argument: got %v", got)
	}
}

func TestConfigPrintsNoSecret(t *testing.T) {
	cfg, err := ReadConfig(strings.NewReader("group.id=billing\nsasl.password=hunter2\nsasl.pasword=hunter2\nhunter2"))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := cfg.String(), "{group.id=billing sasl.password=[hidden]}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	var out strings.Builder
	for _, v := range []any{cfg, *cfg, struct{ cfg Config }{*cfg}, struct{ cfg *Config }{cfg}} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s\n", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "config", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "config", v)
	}
	if strings.Contains(out.String(), "hunter2") {
		t.Errorf("the secret shows in:\n%s", &out)
	}
}
