// Sqlite copies a topic into an SQLite database, each message exactly once,
// however often it is killed. The offsets live in the database, and change in the
// same transaction as the rows. Several processes may share the group and the file.
//
// It is a module of its own, so that the library's users do not get its driver:
//
//	go run -C examples/sqlite . ../consumer.properties orders orders.db
package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	_ "modernc.org/sqlite"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/runner"
	"github.com/zkconsumer/zkconsumer/stream"
)

const schema = `
CREATE TABLE IF NOT EXISTS messages (key BLOB, value BLOB);
CREATE TABLE IF NOT EXISTS offsets (topic TEXT, part INTEGER, next INTEGER NOT NULL, PRIMARY KEY (topic, part));`

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: sqlite PROPERTIES TOPIC DATABASE")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func open(path string) (*sql.DB, error) {
	return sql.Open("sqlite", path+"?_txlock=immediate&_pragma=busy_timeout(10000)")
}

func run(properties, topic, path string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := connector.LoadConfig(properties)
	if err != nil {
		return err
	}
	db, err := open(path)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return err
	}

	cfg.Logger = slog.Default()
	cfg.StartAt = func(ctx context.Context, partitions []stream.TopicPartition) (stream.Offsets, error) {
		return readOffsets(ctx, db, partitions)
	}
	return runner.Batches(ctx, cfg, runner.Options{Topics: []string{topic}}, func(ctx context.Context, batch []stream.Message) error {
		return inTransaction(ctx, db, func(tx *sql.Tx) error { return insert(ctx, tx, batch) })
	})
}

func inTransaction(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// readOffsets starts a partition that the database does not know at its beginning,
// whatever offset the group has.
func readOffsets(ctx context.Context, db *sql.DB, partitions []stream.TopicPartition) (stream.Offsets, error) {
	offsets := stream.Offsets{}
	for _, tp := range partitions {
		next := connector.Earliest
		err := db.QueryRowContext(ctx, `SELECT next FROM offsets WHERE topic = ? AND part = ?`, tp.Topic, tp.Partition).Scan(&next)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return nil, err
		}
		offsets[tp] = next
	}
	return offsets, nil
}

// insert adds a message only if that moves its partition's offset forward. So a
// member that was frozen, and wakes with an old batch in hand, adds nothing twice.
// If the topic is ever deleted and created again, delete its rows from offsets.
func insert(ctx context.Context, tx *sql.Tx, batch []stream.Message) error {
	for _, m := range batch {
		result, err := tx.ExecContext(ctx, `INSERT INTO offsets VALUES (?, ?, ?)
			ON CONFLICT DO UPDATE SET next = excluded.next WHERE next < excluded.next`, m.Topic, m.Partition, m.Offset+1)
		if err != nil {
			return err
		}
		moved, err := result.RowsAffected()
		if moved > 0 {
			_, err = tx.ExecContext(ctx, `INSERT INTO messages VALUES (?, ?)`, m.Key, m.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
