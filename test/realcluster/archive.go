package realcluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Most of a JVM's start goes into reading classes from jars and linking lambdas.
// A class data sharing archive holds the outcome, and the JVM maps it. Prepare
// makes one for each release that the tests start often. A JVM that has none, or
// one that does not fit, only starts more slowly.

const archiveFile = "classes.jsa"

// archiveKey ties an archive to its jars and to the installed JVM.
func archiveKey(libraries string) []byte {
	key := []byte(libraries)
	if java, err := exec.LookPath("java"); err == nil {
		if info, err := os.Stat(java); err == nil {
			key = fmt.Append(key, java, info.ModTime().UnixNano())
		}
	}
	return key
}

// archiveFlags names the archive, if there is one, for a class path that begins
// with libraries. The JVM would report a misfit on the tool's standard output.
func archiveFlags(libraries string) []string {
	dir, err := cachePath("archive", archiveKey(libraries))
	if err != nil || !exists(dir) {
		return nil
	}
	return []string{"-XX:SharedArchiveFile=" + filepath.Join(dir, archiveFile), "-Xlog:cds*=off"}
}

// archive stores the classes that rehearse loads from the jars of a pom. The
// cache is locked meanwhile, so all that rehearse needs must be in it already.
func archive(ctx context.Context, pom string, rehearse func(JVM) error) error {
	libraries, err := jars(ctx, pom)
	if err != nil {
		return err
	}
	_, err = cached("archive", archiveKey(libraries), func(dir string) error {
		list := filepath.Join(dir, "classes.txt")
		if err := rehearse(JVM{Flags: []string{"-XX:DumpLoadedClassList=" + list}}); err != nil {
			return err
		}
		classes, err := os.ReadFile(list)
		if err != nil {
			return err
		}
		// The JVM was killed, perhaps in the middle of a line.
		if err := os.WriteFile(list, classes[:bytes.LastIndexByte(classes, '\n')+1], 0o600); err != nil {
			return err
		}
		return build(ctx, dir, "java", "-Xshare:dump", "-XX:SharedClassListFile="+list, "-XX:SharedArchiveFile="+archiveFile, "-cp", libraries)
	})
	if err != nil {
		return fmt.Errorf("archive the classes of %s: %w", pom, err)
	}
	return nil
}

func archiveZooKeeper(ctx context.Context, v ZooKeeperVersion) error {
	return archive(ctx, v.pom(), func(jvm JVM) error {
		z, err := StartZooKeeper(ctx, ZooKeeperOptions{Version: v, JVM: jvm})
		if err != nil {
			return err
		}
		defer z.Close()
		return z.Znodes().Put("/rehearsal", "")
	})
}

// archiveKafka rehearses with a broker, whose classes include most of a tool's.
func archiveKafka(ctx context.Context, v Version) error {
	return archive(ctx, v.pom(), func(jvm JVM) error {
		c, err := Start(ctx, Options{Version: v, JVM: jvm})
		if err != nil {
			return err
		}
		defer c.Close()
		if err := c.CreateTopic(ctx, Topic{Name: "rehearsal"}); err != nil {
			return err
		}
		_, err = c.Produce(ctx, Batch{Topic: "rehearsal", Records: Values("a")})
		return err
	})
}
