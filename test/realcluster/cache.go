package realcluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/zkconsumer/zkconsumer/deploy"
)

// ErrUnavailable means that a JDK or Maven is not installed.
var ErrUnavailable = errors.New("real servers need a JDK (17 or later) and Maven")

// Available returns an error matching ErrUnavailable if servers cannot run here.
func Available() error {
	for _, program := range []string{"java", "javac", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w: %s is not on PATH", ErrUnavailable, program)
		}
	}
	return nil
}

// Mandatory reports whether a lack of real servers is a failure: it is with CI=true.
func Mandatory() bool { return os.Getenv("CI") == "true" }

// Prepare fetches every server and compiles every driver, unless they are in the
// cache. Without it, each is made on first use. It also makes the archives with
// which JVMs start sooner.
func Prepare(ctx context.Context) error {
	if _, err := kdcClasspath(ctx); err != nil {
		return err
	}
	for _, v := range ZooKeeperVersions() {
		if _, err := jars(ctx, v.pom()); err != nil {
			return err
		}
	}
	for _, v := range Versions() {
		if _, err := driver(v, "Host").Command(ctx); err != nil {
			return err
		}
	}
	for _, v := range []ZooKeeperVersion{ZooKeeper34, ZooKeeper39} {
		if err := archiveZooKeeper(ctx, v); err != nil {
			return err
		}
	}
	for _, v := range []Version{Kafka08, Kafka11, Kafka39, Kafka41} {
		if err := archiveKafka(ctx, v); err != nil {
			return err
		}
	}
	return nil
}

// Classpath returns the class path of a Kafka release, fetching it if need be.
func Classpath(ctx context.Context, v Version) (string, error) { return jars(ctx, v.pom()) }

func jars(ctx context.Context, name string) (string, error) {
	if err := Available(); err != nil {
		return "", err
	}
	pom, err := deploy.Poms.ReadFile(name + "/pom.xml")
	if err != nil {
		return "", fmt.Errorf("unknown server %s: %w", name, err)
	}
	dir, err := cached(name, pom, func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), pom, 0o600); err != nil {
			return err
		}
		return build(ctx, dir, "mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=lib")
	})
	if err != nil {
		return "", fmt.Errorf("fetch the jars of %s: %w", name, err)
	}
	return filepath.Join(dir, "lib", "*"), nil
}

// cached returns the cache's directory for name and input, which fill makes the
// first time. A directory appears whole or not at all. One lock covers all
// entries, because Maven's local repository is not safe for two writers.
func cached(name string, input []byte, fill func(dir string) error) (string, error) {
	dir, err := cachePath(name, input)
	if err != nil || exists(dir) {
		return dir, err
	}
	root := filepath.Dir(dir)
	if err := os.MkdirAll(root, 0o750); err != nil {
		return "", err
	}
	unlock, err := lockedfile.MutexAt(filepath.Join(root, "lock")).Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(dir) {
		return dir, nil
	}
	partial := dir + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o750)); err != nil {
		return "", err
	}
	if err := fill(partial); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

func cachePath(name string, input []byte) (string, error) {
	root, err := os.UserCacheDir()
	sum := sha256.Sum256(input)
	return filepath.Join(root, "zkconsumer", fmt.Sprintf("%s-%x", name, sum[:6])), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// build runs a build tool in dir; its output is part of any error.
func build(ctx context.Context, dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	result, err := capture(ctx, cmd)
	if err != nil {
		return err
	}
	if result.ExitCode != 0 {
		return fmt.Errorf("%s: exit status %d\n%s%s", program, result.ExitCode, result.Stdout, result.Stderr)
	}
	return nil
}
