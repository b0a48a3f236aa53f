package llmapi

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/textutil"
)

// reasoningDetails puts OpenRouter's reasoning_details together. A block of text is streamed in
// pieces, and its signature, which comes last, is valid only for the whole.
type reasoningDetails struct{ blocks []*detailBlock }

type detailBlock struct {
	kind, index string
	fields      map[string]json.RawMessage // as the server wrote them
	text        strings.Builder
}

// textField names the field that a kind of block streams in pieces. Any other kind arrives whole.
func textField(kind string) string {
	switch kind {
	case "reasoning.text":
		return "text"
	case "reasoning.summary":
		return "summary"
	}
	return ""
}

func (d *reasoningDetails) add(piece gjson.Result) {
	if !piece.IsObject() || !gjson.Valid(piece.Raw) {
		return
	}
	kind, index := piece.Get("type").Str, piece.Get("index").Raw
	if len(d.blocks) == 0 || !d.blocks[len(d.blocks)-1].continuesWith(kind, index) {
		d.blocks = append(d.blocks, &detailBlock{kind: kind, index: index, fields: map[string]json.RawMessage{}})
	}
	block := d.blocks[len(d.blocks)-1]
	for name, value := range piece.ForEach {
		if name.Str == textField(kind) {
			block.text.WriteString(value.Str)
		}
		if block.fields[name.Str] == nil || value.String() != "" {
			block.fields[name.Str] = json.RawMessage(value.Raw)
		}
	}
}

func (b *detailBlock) continuesWith(kind, index string) bool {
	isSigned := gjson.ParseBytes(b.fields["signature"]).Str != ""
	return textField(kind) != "" && kind == b.kind && index == b.index && !isSigned
}

// encode returns the list to send back, or nil if there is none.
func (d *reasoningDetails) encode() json.RawMessage {
	if len(d.blocks) == 0 {
		return nil
	}
	var list []map[string]json.RawMessage
	for _, block := range d.blocks {
		if block.text.Len() > 0 {
			block.fields[textField(block.kind)], _ = textutil.JSON(block.text.String()) // a string always encodes
		}
		list = append(list, block.fields)
	}
	encoded, _ := textutil.JSON(list) // each piece was valid
	return encoded
}
