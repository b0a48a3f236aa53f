package acp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"
)

const (
	// maxLine is just under the 10 MiB at which the SDK ends the connection without a word.
	maxLine = 10<<20 - 1<<10
	// maxID bounds what every reply repeats.
	maxID = 256
)

// readLine returns the next line. Of one over maxLine it returns more than maxLine bytes: its
// start and its end, which is where an id can be.
func readLine(r *bufio.Reader) ([]byte, error) {
	const tail = 2 * maxID
	var line []byte
	for {
		piece, err := r.ReadSlice('\n')
		if line = append(line, piece...); len(line) > maxLine+tail {
			line = append(line[:maxLine], line[len(line)-tail:]...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

// frame is a JSON-RPC message. Its fields have the types that the SDK decodes into, so that a
// line which fits here is never one that the SDK drops.
type frame struct {
	JSONRPC string            `json:"jsonrpc"`
	ID      json.RawMessage   `json:"id"`
	Method  string            `json:"method,omitempty"`
	Params  json.RawMessage   `json:"params,omitempty"`
	Result  json.RawMessage   `json:"result,omitempty"`
	Error   *sdk.RequestError `json:"error,omitempty"`
}

// errorFrame returns the line that answers id, which may be nil, with an error.
func errorFrame(id json.RawMessage, problem *sdk.RequestError) []byte {
	line, _ := json.Marshal(frame{JSONRPC: "2.0", ID: id, Error: problem}) // id has been checked
	return append(line, '\n')
}

// verdict is what becomes of a line. At most one of forward and reply is set.
type verdict struct {
	frame
	forward []byte // a line for the SDK
	reply   []byte // a line for the client
}

// screen decides about one line from the client. Its replies never quote the line.
func screen(line []byte) verdict {
	if len(line) > maxLine {
		return reject(line, refuse(codeInvalidRequest, "The line is longer than the limit of %d bytes.", maxLine))
	}
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
	if len(line) == 0 {
		return verdict{}
	}
	var f frame
	err := json.Unmarshal(line, &f)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return verdict{reply: errorFrame(nil, refuse(codeParse, "The line is not JSON, as of byte %d. Send one whole message to a line, in UTF-8.", syntax.Offset))}
	}
	switch {
	case !utf8.Valid(line):
		return reject(line, refuse(codeParse, "The line is not UTF-8."))
	case line[0] == '[':
		return verdict{reply: errorFrame(nil, refuse(codeInvalidRequest, "Batches are not supported. Send one message to a line."))}
	case err != nil || f.JSONRPC != "2.0" || f.Method == "" && f.Result == nil && f.Error == nil:
		return reject(line, refuse(codeInvalidRequest, `A message must be an object with "jsonrpc":"2.0" and a method, a result or an error.`))
	case f.Method == "" && !validID(f.ID):
		return verdict{} // answering an answer could go on for ever
	case f.ID != nil && !validID(f.ID):
		return verdict{reply: errorFrame(nil, refuse(codeInvalidRequest, "An id must be a number or a string of at most %d bytes.", maxID))}
	}
	return verdict{frame: f, forward: append(line, '\n')}
}

// reject fails the request that a bad line belongs to, which for a response is one of ours.
func reject(line []byte, problem *sdk.RequestError) verdict {
	fields := gjson.GetManyBytes(line, "id", "method", "result", "error")
	id := json.RawMessage(fields[0].Raw)
	if at := bytes.LastIndex(line, []byte(`"id"`)); !validID(id) && at >= 0 {
		var last frame // the last member, if it is the id and the line's middle is missing
		_ = json.Unmarshal(append([]byte("{"), line[at:]...), &last)
		id = last.ID
	}
	response := !fields[1].Exists() && (fields[2].Exists() || fields[3].Exists())
	switch {
	case response && validID(id):
		return verdict{forward: errorFrame(id, problem)}
	case response:
		return verdict{}
	case validID(id):
		return verdict{reply: errorFrame(id, problem)}
	}
	return verdict{reply: errorFrame(nil, problem)}
}

func validID(id json.RawMessage) bool {
	kind := gjson.ParseBytes(id).Type
	return len(id) <= maxID && (kind == gjson.String || kind == gjson.Number) && json.Valid(id) && utf8.Valid(id)
}
