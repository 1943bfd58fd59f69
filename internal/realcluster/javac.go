package realcluster

import (
	"context"
	"embed"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
)

//go:embed java
var drivers embed.FS

// driverSources returns files of the java directory in the form of Tool.Sources.
func driverSources(names ...string) (map[string]string, error) {
	sources := map[string]string{}
	for _, name := range names {
		text, err := drivers.ReadFile("java/" + name)
		if err != nil {
			return nil, err
		}
		sources[path.Base(name)] = string(text)
	}
	return sources, nil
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
