package realcluster

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/deploy"
)

// JVM says how to run a Java process. The zero value suits tests: a small heap,
// the serial collector, only the quick compiler, and no checking of classes.
type JVM struct {
	// Fair leaves the JVM its own compiler and collector, with a 1 GB heap.
	// Benchmarks must set it.
	Fair bool
	// Flags come last, so they win: "-Xmx2g", "-Dname=value".
	Flags []string
}

// command needs the jars first in the class path, since an archive covers only its start.
func (j JVM) command(classpath, class string, args ...string) *exec.Cmd {
	flags := append([]string{
		"-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
		"-XX:MetaspaceSize=128m", // or loading classes sets off full collections
	}, archiveFlags(filepath.SplitList(classpath)[0])...)
	if j.Fair {
		flags = []string{"-Xms1g", "-Xmx1g"}
	}
	common := []string{"-XX:-UsePerfData", "-XX:-PrintWarnings", "-Djava.net.preferIPv4Stack=true", "-Dfile.encoding=UTF-8"}
	return exec.Command("java", slices.Concat(common, flags, j.Flags, []string{"-cp", classpath, class}, args)...)
}

// Tool is a run of a main class from a Kafka release.
type Tool struct {
	Version Version
	Class   string // such as kafka.tools.ConsumerOffsetChecker
	Args    []string
	Stdin   io.Reader
	JVM     JVM
	// Sources, by file name, are compiled against the release and put on the
	// class path. The classes are cached.
	Sources map[string]string
	// LogLevel is the level of Kafka's log on stderr. The default is WARN, as
	// in Kafka's own scripts.
	LogLevel string
}

// Command returns the tool's command without starting it. Unlike Run, it leaves
// ending the process to the caller.
func (t Tool) Command(ctx context.Context) (*exec.Cmd, error) {
	classpath, err := Classpath(ctx, t.Version)
	if err != nil {
		return nil, err
	}
	if len(t.Sources) > 0 {
		classes, err := compile(ctx, t.Version, classpath, t.Sources)
		if err != nil {
			return nil, err
		}
		classpath += string(os.PathListSeparator) + classes
	}
	return t.command(classpath)
}

// loggingDir returns a directory for the class path that configures log4j.
func loggingDir() (string, error) {
	dir, err := cached("logging", []byte(deploy.Log4j+deploy.Log4j2), func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "log4j.properties"), []byte(deploy.Log4j), 0o600); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, "log4j2.properties"), []byte(deploy.Log4j2), 0o600)
	})
	if err != nil {
		return "", fmt.Errorf("write the logging configuration: %w", err)
	}
	return dir, nil
}

func (t Tool) command(classpath string) (*exec.Cmd, error) {
	dir, err := loggingDir()
	if err != nil {
		return nil, err
	}
	level := t.LogLevel
	if level == "" {
		level = "WARN"
	}
	jvm := t.JVM
	jvm.Flags = append([]string{"-Dlog.level=" + level, "-Dlog4j2.disableJmx=true"}, jvm.Flags...)
	cmd := jvm.command(classpath+string(os.PathListSeparator)+dir, t.Class, t.Args...)
	cmd.Stdin = t.Stdin
	return cmd, nil
}

// Run runs the tool to its end. A non-zero exit is in the Result, not an error.
// When ctx ends the tool is killed, and its output comes with the error.
func (t Tool) Run(ctx context.Context) (Result, error) {
	cmd, err := t.Command(ctx)
	if err != nil {
		return Result{}, err
	}
	return capture(ctx, cmd)
}

// RunTool runs a main class of a Kafka release with the defaults of Tool.
func RunTool(ctx context.Context, v Version, class string, args ...string) (Result, error) {
	return Tool{Version: v, Class: class, Args: args}.Run(ctx)
}

var propertyEscaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`)

// writeProperties writes a Java properties file. Later layers win, and an empty
// value takes a key out.
func writeProperties(path string, layers ...map[string]string) error {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		if merged[key] != "" {
			text.WriteString(key + "=" + propertyEscaper.Replace(merged[key]) + "\n")
		}
	}
	return os.WriteFile(path, []byte(text.String()), 0o600)
}
