// Package safefile writes a file so that it appears whole or not at all, and
// what was there before is not lost.
package safefile

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Write puts data at path, through any symbolic link. An earlier file with other
// content lends it its permissions and, unless overwrite is set, is kept under
// the first free name of path.~1~, path.~2~ and so on, which Write returns.
// A device or pipe is simply written to.
func Write(path string, data []byte, overwrite bool) (kept string, err error) {
	if kept, err = write(path, data, overwrite); err != nil {
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = failure.Err // its path may be a temporary one
		}
		return kept, fmt.Errorf("write %s: %w", path, err)
	}
	return kept, nil
}

func write(path string, data []byte, overwrite bool) (kept string, err error) {
	earlier, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", replace(path, data, nil)
	case err != nil:
		return "", err
	case !earlier.Mode().IsRegular():
		return "", os.WriteFile(path, data, 0)
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", err
	}
	old, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	if !overwrite && len(old) > 0 && !bytes.Equal(old, data) {
		for n := 1; ; n++ {
			kept = fmt.Sprintf("%s.~%d~", path, n)
			if err = create(kept, old, earlier); err == nil {
				break
			}
			if !errors.Is(err, fs.ErrExist) {
				return "", err
			}
		}
	}
	return kept, replace(path, data, earlier)
}

func replace(path string, data []byte, like fs.FileInfo) error {
	temp := filepath.Join(filepath.Dir(path), "."+rand.Text()+".tmp")
	if err := create(temp, data, like); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return errors.Join(err, os.Remove(temp))
	}
	return nil
}

// create makes a new file that is on the disk when it returns, or is gone again.
func create(path string, data []byte, like fs.FileInfo) error {
	perm := fs.FileMode(0o666)
	if like != nil {
		perm = like.Mode().Perm()
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if like != nil {
		_ = f.Chmod(perm) // past the umask, where the file system has permissions
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
