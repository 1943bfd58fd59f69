package realcluster

import (
	"context"
	_ "embed" // the Java drivers
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

var (
	//go:embed java/NumberedProducer.java
	producerSource string
	//go:embed java/Host.java
	hostSource string
	//go:embed java/highlevel/Consumers.java
	highLevelSource string
	//go:embed java/modern/Consumers.java
	modernSource string
)

// driver returns the tool for a main class of the java directory.
func driver(v Version, class string) Tool {
	sources := map[string]string{"NumberedProducer.java": producerSource, "Host.java": hostSource, "Consumers.java": highLevelSource}
	if v.AtLeast(Kafka28) {
		sources["Consumers.java"] = modernSource
	}
	if v == Kafka081 { // which has no Java producer
		delete(sources, "NumberedProducer.java")
	}
	return Tool{Version: v, Class: class, Sources: sources}
}

// compile returns a cached directory with the classes of sources.
func compile(ctx context.Context, v Version, classpath string, sources map[string]string) (string, error) {
	dir, err := cached("classes-"+string(v), fmt.Append(nil, classpath, sources), func(dir string) error {
		for name, text := range sources {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				return err
			}
		}
		args := []string{"-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "--release", "17", "-proc:none", "-nowarn", "-cp", classpath, "-d", "."}
		return build(ctx, dir, "javac", append(args, slices.Sorted(maps.Keys(sources))...)...)
	})
	if err != nil {
		return "", fmt.Errorf("compile against Kafka %s: %w", v, err)
	}
	return dir, nil
}
