package acp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// readFileTimeout bounds the wait for a client that offered to read files and does not answer.
	readFileTimeout = 30 * time.Second
	// maxLinkedBytes bounds the files that one prompt has the client read, since a link costs it only a few bytes.
	maxLinkedBytes = 10 << 20
)

// message is a prompt that a user wrote.
type message struct {
	text   string // what the user wrote, with the address of each file where it was mentioned
	images []runtime.Image
	files  []attachment
}

// attachment is a file that a prompt mentions. At most one of text, blob, path and problem is set.
type attachment struct {
	uri     string
	text    string // if the prompt included it
	blob    []byte // if the prompt included it, and it is not text
	mime    string // what the client says that the blob is
	path    string // if the client must be asked for it
	problem string // why the model cannot be given it
}

// textsOf returns the text of those blocks that are text.
func textsOf(blocks []sdk.ContentBlock) (texts []string) {
	for _, b := range blocks {
		if b.Text != nil {
			texts = append(texts, b.Text.Text)
		}
	}
	return texts
}

func parseMessage(blocks []sdk.ContentBlock) (message, error) {
	var m message
	var text strings.Builder
	afterText := false
	for i, b := range blocks {
		words, err := m.add(b)
		if err != nil {
			return m, rpcError(codeInvalidParams, "Block %d of the prompt %v.", i+1, err)
		}
		text.WriteString(separator(text.String(), words, afterText && b.Text != nil))
		text.WriteString(words)
		afterText = b.Text != nil || words == ""
	}
	m.text = text.String()
	if strings.TrimSpace(m.text) == "" && len(m.images) == 0 {
		return m, rpcError(codeInvalidParams, "The prompt is empty.")
	}
	return m, nil
}

// separator returns what goes between the words of two blocks. Two text blocks are paragraphs.
// Otherwise an editor has split a sentence where it mentions a file, and one space is enough.
func separator(before, after string, bothText bool) string {
	last, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(after)
	switch {
	case before == "" || after == "":
		return ""
	case bothText:
		return "\n\n"
	case !unicode.IsSpace(last) && !unicode.IsSpace(first):
		return " "
	default:
		return ""
	}
}

// add stores a block's image or file, and returns the words that represent the block in the text.
func (m *message) add(b sdk.ContentBlock) (string, error) {
	switch {
	case b.Text != nil:
		return b.Text.Text, nil
	case b.Image != nil:
		return "", m.addBlob("", b.Image.MimeType, b.Image.Data)
	case b.ResourceLink != nil:
		uri := b.ResourceLink.Uri
		if link, err := url.Parse(uri); err == nil && link.Scheme == "file" {
			m.files = append(m.files, attachment{uri: uri, path: localPath(link)})
		}
		return uri, nil
	case b.Resource != nil && b.Resource.Resource.TextResourceContents != nil:
		file := b.Resource.Resource.TextResourceContents
		m.files = append(m.files, attachment{uri: file.Uri, text: file.Text})
		return file.Uri, nil
	case b.Resource != nil && b.Resource.Resource.BlobResourceContents != nil:
		file := b.Resource.Resource.BlobResourceContents
		mime := ""
		if file.MimeType != nil {
			mime = *file.MimeType
		}
		return file.Uri, m.addBlob(file.Uri, mime, file.Blob)
	}
	return "", errors.New("is not text, an image, a resource or a resource link")
}

func (m *message) addBlob(uri, mime, encoded string) error {
	data, err := base64.StdEncoding.DecodeString(encoded)
	switch {
	case err != nil:
		return errors.New("is not valid base64")
	case strings.HasPrefix(mime, "image/") && len(data) > 0:
		m.images = append(m.images, runtime.Image{MIME: mime, Data: data})
	case uri == "":
		return errors.New("needs data and a mimeType such as image/png")
	default:
		m.files = append(m.files, embedded(uri, mime, data))
	}
	return nil
}

// embedded returns a file to quote, or else one to save, with the reason why it cannot be quoted.
func embedded(uri, mime string, data []byte) attachment {
	text, err := textutil.Decode(data)
	if err != nil {
		return attachment{uri: uri, blob: data, mime: mime, problem: err.Error()}
	}
	return attachment{uri: uri, text: text}
}

// localPath returns the path of a file link as the client's system spells it, which may not be ours.
func localPath(link *url.URL) string {
	switch path := link.Path; {
	case link.Host != "" && link.Host != "localhost":
		return "//" + link.Host + path
	case len(path) > 2 && path[0] == '/' && path[2] == ':':
		return path[1:]
	case path == "":
		return link.Opaque
	default:
		return path
	}
}

// input reads the linked files, and tells both the model and the user of any that it cannot pass on.
func (m message) input(p *prompt) runtime.Input {
	var text strings.Builder
	text.WriteString(m.text)
	linked, inbox := 0, p.session.config().inner.Folder().Inbox()
	for _, file := range m.files {
		if file.blob != nil {
			sentence, err := p.saveBlob(inbox, file)
			if err == nil {
				text.WriteString(runtime.Note(sentence))
				continue
			}
			file.problem += ", and " + err.Error()
		}
		if file.path != "" && linked <= maxLinkedBytes {
			file.text, file.problem = p.readFile(file.path)
			linked += len(file.text)
		}
		if file.path != "" && linked > maxLinkedBytes {
			file.problem = fmt.Sprintf("the prompt's linked files have more than the limit of %d bytes", maxLinkedBytes)
		}
		quoted, err := runtime.QuoteAttachment(file.uri, file.text)
		if err != nil {
			file.problem = err.Error()
		}
		if file.problem == "" {
			text.WriteString(runtime.Note(quoted))
		} else {
			name := markdown.Code(file.uri)
			text.WriteString(runtime.Note(fmt.Sprintf("You cannot see %s, which is on the user's own machine: %s.", name, file.problem)))
			p.updates.emit(runtime.Warning(fmt.Sprintf("The server cannot see %s: %s.", name, file.problem)))
		}
	}
	return runtime.Input{Text: text.String(), Images: m.images}
}

func (p *prompt) readFile(path string) (text, problem string) {
	s := p.session
	if refusal := s.dialect.readFileRefusal(); refusal != "" {
		return "", refusal
	}
	ctx, cancel := context.WithTimeout(p.ticket.ctx, readFileTimeout)
	defer cancel()
	text, err := editorMethods{s.server.conn, sdk.SessionId(s.id())}.readFile(ctx, path)
	switch {
	case err == nil:
		return text, ""
	case ctx.Err() != nil:
		return "", "the editor did not read it in time"
	}
	return "", err.Error()
}
