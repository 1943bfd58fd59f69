package child

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/zkconsumer/zkconsumer/connector/runner"
)

// answer is what a process says of one message.
type answer struct {
	id  int64
	err error
}

// parseAnswer refuses unknown fields: a misspelt "error" must not pass for a success.
func parseAnswer(line []byte) (a answer, err error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(line, &fields) != nil {
		return a, errors.New("it is not a JSON object")
	}
	var id *int64
	var text *string
	var permanent bool
	for name, value := range fields {
		switch name {
		case "id":
			err = json.Unmarshal(value, &id)
		case "error":
			err = json.Unmarshal(value, &text)
		case "permanent":
			err = json.Unmarshal(value, &permanent)
		default:
			return a, errors.New("it has fields other than id, error and permanent")
		}
		if err != nil {
			return a, fmt.Errorf("its %s has the wrong type", name)
		}
	}
	switch {
	case id == nil:
		return a, errors.New("it has no id")
	case permanent && text == nil:
		return a, errors.New("it is permanent, but has no error")
	case text == nil:
		return answer{id: *id}, nil
	}
	a = answer{*id, fmt.Errorf("the command answered: %s", *text)}
	if permanent {
		a.err = runner.Permanent(a.err)
	}
	return a, nil
}
