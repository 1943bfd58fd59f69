package problem

import "errors"

// Without returns the parts of a joined error that do not match unwanted.
func Without(err, unwanted error) error {
	if !errors.Is(err, unwanted) {
		return err
	}
	var kept []error
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			kept = append(kept, Without(part, unwanted))
		}
	}
	return errors.Join(kept...)
}
