package acp

import (
	"bytes"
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
)

// readPatience bounds the wait for a client that offered to read files and does not answer.
const readPatience = 30 * time.Second

// message is a prompt's content.
type message struct {
	text   string // what the user wrote, with the address of each file where it was mentioned
	images []runtime.Image
	files  []attachment
}

// attachment is a file's text, or the path at which the client has it, or why there is neither.
type attachment struct {
	uri, text, path, problem string
}

func readMessage(blocks []sdk.ContentBlock) (message, error) {
	var m message
	var text strings.Builder
	afterText := false
	for i, b := range blocks {
		words, err := m.add(b)
		if err != nil {
			return m, refuse(codeInvalidParams, "Block %d of the prompt %v.", i+1, err)
		}
		// Editors split a sentence where it mentions a file.
		if so := text.String(); so != "" && words != "" && afterText && b.Text != nil {
			text.WriteString("\n\n")
		} else if so != "" && words != "" && strings.TrimRightFunc(so, unicode.IsSpace) == so && strings.TrimLeftFunc(words, unicode.IsSpace) == words {
			text.WriteByte(' ')
		}
		text.WriteString(words)
		afterText = b.Text != nil || words == ""
	}
	if m.text = text.String(); strings.TrimSpace(m.text) == "" && len(m.images) == 0 {
		return m, refuse(codeInvalidParams, "The prompt is empty.")
	}
	return m, nil
}

// add takes what a block carries, and returns what stands for it in the text.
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
	case utf8.Valid(data) && !bytes.Contains(data, []byte{0}):
		m.files = append(m.files, attachment{uri: uri, text: string(data)})
	default:
		m.files = append(m.files, attachment{uri: uri, problem: "it is neither text nor an image"})
	}
	return nil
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
func (t *turn) input() runtime.Input {
	var text strings.Builder
	text.WriteString(t.message.text)
	for _, file := range t.message.files {
		if file.path != "" {
			file.text, file.problem = t.readFile(file.path)
		}
		if name := markdown.Code(file.uri); file.problem == "" {
			fmt.Fprintf(&text, "\n\nThe user attached %s from their own machine:\n\n%s", name, markdown.Fence(file.text, ""))
		} else {
			fmt.Fprintf(&text, "\n\nYou cannot see %s, which is on the user's own machine: %s.", name, file.problem)
			t.remark(fmt.Sprintf("The server cannot see %s: %s.", file.uri, file.problem))
		}
	}
	return runtime.Input{Text: text.String(), Images: t.message.images}
}

func (t *turn) readFile(path string) (text, problem string) {
	s := t.session
	if !s.client.readsFiles {
		return "", "the editor sent only a link, and does not let agents read files"
	}
	ctx, cancel := context.WithTimeout(t.ctx, readPatience)
	defer cancel()
	file, err := ask[sdk.ReadTextFileResponse](ctx, s.server.link, sdk.ClientMethodFsReadTextFile,
		sdk.ReadTextFileRequest{SessionId: sdk.SessionId(s.ref().SessionID), Path: path})
	if refusal, ok := errors.AsType[*sdk.RequestError](err); ok {
		return "", fmt.Sprintf("the editor could not read it (%.200s)", refusal.Message)
	} else if err != nil {
		return "", "the editor did not read it"
	}
	return file.Content, ""
}
