package acp

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/exchange"
)

const (
	// maxEmbedded is the most bytes of one answer's files that are sent inside updates, where each is held
	// several times over.
	maxEmbedded = 4 << 20
	// savedFilesDir is where larger files go, under the session's working directory.
	savedFilesDir = "deliveries"
)

// saveBlob puts a binary file of a prompt into the exchange, and returns the sentence that tells the model so.
func (p *prompt) saveBlob(inbox *exchange.Inbox, file attachment) (string, error) {
	name := path.Base(file.uri)
	if plain, err := url.PathUnescape(name); err == nil {
		name = plain
	}
	return runtime.Attachment{Label: file.uri, Name: name, MIME: file.mime, Data: file.blob}.Save(p.ticket.ctx, inbox, p.id+file.uri)
}

// fileSender gives the client the files that one answer names.
type fileSender struct {
	prompt   *prompt
	cwd      string
	embedded int64
}

// send embeds a small file. It saves a large one on the client's machine, if that is ours, and links to it.
func (s *fileSender) send(file *exchange.File) error {
	if s.embedded+file.Size <= maxEmbedded {
		data := make([]byte, file.Size)
		if _, err := io.ReadFull(file.Reader(), data); err != nil {
			return errors.New("the file cannot be read")
		}
		s.embedded += file.Size
		s.prompt.embed(runtime.File{Name: file.Name, Content: data})
		return nil
	}
	if s.prompt.session.server.options().Remote || !filepath.IsAbs(s.cwd) {
		return fmt.Errorf("this client can be sent only %d MiB of files with one answer", maxEmbedded>>20)
	}
	dir := filepath.Join(s.cwd, savedFilesDir)
	name, err := delivery.SaveFrom(dir, file.Name, file.Reader())
	if err != nil {
		return err
	}
	link := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(filepath.Join(dir, name)), "/")}
	block := update.Content{Type: "resource_link", URI: link.String(), Name: name, Size: file.Size}
	s.prompt.updates.do(func(w *updateWriter) { w.WriteChunk(update.MessageChunk, block) })
	return nil
}

// deliver sends the files of an answer's delivery blocks, and the notes about all its files.
func (p *prompt) deliver(res runtime.Result) {
	_, files, notes := res.Delivery()
	for _, file := range files {
		p.embed(file)
	}
	for _, note := range notes {
		p.updates.emit(runtime.Notice(note))
	}
}

// embed sends a file as an embedded resource.
func (p *prompt) embed(file runtime.File) {
	uri := "delivery:///" + url.PathEscape(file.Name)
	var resource sdk.EmbeddedResourceResource
	if file.IsText() {
		resource.TextResourceContents = &sdk.TextResourceContents{Uri: uri, Text: string(file.Content)}
	} else {
		resource.BlobResourceContents = &sdk.BlobResourceContents{Uri: uri, MimeType: new(file.MIME()), Blob: base64.StdEncoding.EncodeToString(file.Content)}
	}
	p.updates.do(func(w *updateWriter) {
		w.WriteChunk(update.MessageChunk, update.Content{Type: "resource", Resource: &resource})
	})
}
