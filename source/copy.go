package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

var errNoCopy = errors.New("no copy")

func (w *Watcher) loadCopy() error {
	if w.options.Copy == "" {
		return errNoCopy
	}
	document, err := readFile(w.options.Copy)
	if errors.Is(err, fs.ErrNotExist) {
		return errNoCopy
	} else if err != nil {
		return err
	}
	_, err = w.apply(document, "rules loaded from the copy on disk")
	return err
}

// saveCopy replaces the copy in one step: a crash leaves the old one or the new.
func (w *Watcher) saveCopy(document []byte) error {
	path := w.options.Copy
	if path == "" {
		return nil
	}
	if held, err := readFile(path); err == nil && string(held) == string(document) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(document)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
