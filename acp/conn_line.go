package acp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/jsonlimit"
)

const (
	// maxLine is just under the 10 MiB at which the SDK ends the connection silently.
	maxLine = 10<<20 - 1<<10
	// maxID bounds what every reply repeats.
	maxID = 256
	// maxMethod is many times the longest name of a method.
	maxMethod = 4096
)

// lineLimits are far above what a client sends. Its longest lists are a prompt's blocks and an MCP
// server's environment.
var lineLimits = jsonlimit.Limits{Bytes: maxLine, Entries: 4096, Values: 50_000}

// readLine returns the next line. If that is longer than maxLine, the middle is left out: the result
// is still too long to accept, and keeps both ends, where the id can be.
func readLine(r *bufio.Reader) ([]byte, error) {
	const tail = 2 * maxID
	var line []byte
	for {
		piece, err := r.ReadSlice('\n')
		line = append(line, piece...)
		if len(line) > maxLine+tail {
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

// checkedLine says what to do with a line from the client. At most one of forward and reply is set.
type checkedLine struct {
	frame
	forward []byte // a line for the SDK
	reply   []byte // a line for the client
}

// validateLine rejects every line that the SDK would drop without a reply. Its replies never quote the line.
func validateLine(line []byte) checkedLine {
	if len(line) > maxLine {
		return reject(line, rpcError(codeInvalidRequest, "The line is longer than the limit of %d bytes.", maxLine))
	}
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
	if len(line) == 0 {
		return checkedLine{}
	}
	if excess := lineLimits.Check(line); excess != nil {
		return reject(line, rpcError(codeInvalidRequest, "The message has %v.", excess))
	}
	var f frame
	err := json.Unmarshal(line, &f)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return checkedLine{reply: errorFrame(nil, rpcError(codeParse, "The line is not JSON, as of byte %d. Send one whole message to a line, in UTF-8.", syntax.Offset))}
	}
	switch {
	case !utf8.Valid(line):
		return reject(line, rpcError(codeParse, "The line is not UTF-8."))
	case line[0] == '[':
		return checkedLine{reply: errorFrame(nil, rpcError(codeInvalidRequest, "Batches are not supported. Send one message to a line."))}
	case err != nil || f.JSONRPC != "2.0" || f.Method == "" && f.Result == nil && f.Error == nil:
		return reject(line, rpcError(codeInvalidRequest, `A message must be an object with "jsonrpc":"2.0" and a method, a result or an error.`))
	case len(f.Method) > maxMethod:
		return reject(line, rpcError(codeInvalidRequest, "The method is longer than the limit of %d bytes.", maxMethod))
	case f.Method == "" && !validID(f.ID):
		return checkedLine{} // replying to a response could start an endless exchange
	case f.ID != nil && !validID(f.ID):
		return checkedLine{reply: errorFrame(nil, rpcError(codeInvalidRequest, "An id must be a number or a string of at most %d bytes.", maxID))}
	}
	return checkedLine{frame: f, forward: append(line, '\n')}
}

// withoutParams returns a request's line as the SDK is given it. Handlers get the params from us, so
// the SDK need not copy them.
func (l checkedLine) withoutParams() []byte {
	line, _ := json.Marshal(frame{JSONRPC: l.JSONRPC, ID: l.ID, Method: l.Method}) // the id has been checked
	return append(line, '\n')
}

// reject answers a bad request with an error. A bad response is instead forwarded as an error, which
// fails the request of ours that it answers.
func reject(line []byte, problem *sdk.RequestError) checkedLine {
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
		return checkedLine{forward: errorFrame(id, problem)}
	case response:
		return checkedLine{}
	case validID(id):
		return checkedLine{reply: errorFrame(id, problem)}
	}
	return checkedLine{reply: errorFrame(nil, problem)}
}

func validID(id json.RawMessage) bool {
	kind := gjson.ParseBytes(id).Type
	return len(id) <= maxID && (kind == gjson.String || kind == gjson.Number) && json.Valid(id) && utf8.Valid(id)
}
