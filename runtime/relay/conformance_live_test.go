package relay_test

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color/palette"
	"image/gif"
	"image/jpeg"
	"image/png"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// The conformance cases that need a socket or the media store.

func liveEvents(s channelEnv) {
	mention := nostr.Tag{"p", string(s.bot.pub)}
	old := s.owner.post(s.message(mention))
	socket := s.bot.connect()
	everywhere, stored := s.subscribe(socket, nostr.Filter{Kinds: list(nostr.KindMessage, nostr.KindMembers, nostr.KindMemberAdded), Mentions: list(s.bot.pub)})
	if !slices.Contains(ids(stored), old.ID) {
		s.Errorf("stored = %+v", stored)
	}
	f := s.messages()
	f.Since = old.CreatedAt
	here, stored := s.subscribe(socket, f)
	s.same(stored, old)

	live := s.owner.post(s.message(mention))
	s.same(list(s.next(here)), live)
	own := s.bot.key.Sign(s.message())
	check.NoError(s.T, socket.Publish(s.Context(), own))
	s.same(list(s.next(here)), own)
	check.NoError(s.T, socket.Publish(s.Context(), own))
	refused(s.T, socket.Publish(s.Context(), s.bot.key.Sign(s.messageAt(1))), relay.Stale, "too far")

	s.newChannel(relaytest.Channel{Bots: list(s.bot.pub)}) // its member list is a channel's event too
	if e := s.next(everywhere); e.Kind != nostr.KindMemberAdded {
		s.Errorf("a subscription without a channel heard %+v", e)
	}
}

func liveDeletions(s channelEnv) {
	filter := s.filter(nostr.KindDelete, nostr.KindGroupDelete)
	sub, _ := s.subscribe(s.bot.connect(), filter)
	var deletions []nostr.Event
	for _, c := range []struct {
		by       user
		deletion nostr.Event
	}{
		{s.bot, s.event(nostr.KindDelete, "")},
		{s.bot, nostr.Event{Kind: nostr.KindDelete}},
		{s.bot, s.event(nostr.KindGroupDelete, "")},
		{s.owner, s.event(nostr.KindGroupDelete, "")},
	} {
		c.deletion.Tags = append(c.deletion.Tags, ref(s.bot.post(s.message())))
		deletion := c.by.post(c.deletion)
		s.same(list(s.next(sub)), deletion)
		deletions = append(deletions, deletion)
	}
	s.same(s.bot.find(s.messages()))
	_, stored := s.subscribe(s.bot.connect(), filter)
	s.same(stored, deletions...)

	kept := s.owner.post(s.message())
	refused(s.T, s.bot.try(s.event(nostr.KindGroupDelete, "", ref(kept))), relay.Permanent, "must be event author")
	refused(s.T, s.owner.try(s.event(nostr.KindGroupDelete, "again", deletions[0].Tags.Named("e")...)), relay.Permanent, "target event not found")
	elsewhere := nostr.Tag{"h", string(s.newChannel(relaytest.Channel{}))}
	refused(s.T, s.owner.try(nostr.Event{Kind: nostr.KindGroupDelete, Tags: nostr.Tags{elsewhere, ref(kept)}}), relay.Permanent, "different channel")
}

func deletedWorkflows(s channelEnv) {
	definition := s.owner.post(relaytest.Workflow(s.channel, "{name: echo, trigger: {on: message_posted}, steps: [{id: say, action: send_message, text: hi}]}"))
	refused(s.T, s.bot.try(relaytest.WorkflowDeletion(&definition)), relay.Permanent, "must be event author")
	deletion := s.owner.post(relaytest.WorkflowDeletion(&definition))
	s.same(s.bot.find(s.filter(nostr.KindWorkflow)), definition)
	s.same(s.bot.find(nostr.Filter{Kinds: list(nostr.KindDelete), Authors: list(s.owner.pub)}), deletion)
}

func livePeople(s channelEnv) {
	presence := nostr.Filter{Kinds: list(nostr.KindPresence), Authors: list(s.bot.pub)}
	sub, _ := s.subscribe(s.bot.connect(), presence, nostr.Filter{Kinds: list(nostr.KindProfile), Authors: list(s.owner.pub)})
	online := s.bot.key.Sign(nostr.Event{Kind: nostr.KindPresence, Content: "online", Tags: nostr.Tags{{"instance", "one"}}})
	refused(s.T, s.owner.connect().Publish(s.Context(), online), relay.Permanent, "does not match authenticated identity")
	check.NoError(s.T, s.bot.connect().Publish(s.Context(), online))
	s.same(list(s.next(sub)), online)
	profile := s.owner.post(nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"Ada"}`})
	s.same(list(s.next(sub)), profile)
	_, stored := s.subscribe(s.bot.connect(), presence)
	s.same(stored)
}

func membershipChanges(s channelEnv) {
	guest := s.stranger()
	socket := guest.connect()
	refused(s.T, errOf(s.drain(check.Must(socket.Subscribe(s.Context(), s.messages())))), relay.Permanent, "not a channel member")
	changes := nostr.Filter{Kinds: list(nostr.KindMemberAdded, nostr.KindMemberRemoved)}
	refused(s.T, errOf(s.drain(check.Must(socket.Subscribe(s.Context(), changes)))), relay.Permanent, "p-gated")

	changes.Mentions = list(guest.pub)
	notices, _ := s.subscribe(socket, changes)
	check.NoError(s.T, relaytest.AddToChannel(s.Context(), s.owner.Client, s.owner.key, s.channel, guest.pub, "member"))
	if e := s.next(notices); e.Kind != nostr.KindMemberAdded || e.Channel() != s.channel {
		s.Errorf("notice = %+v", e)
	}
	here, _ := s.subscribe(socket, s.messages())
	check.NoError(s.T, relaytest.RemoveFromChannel(s.Context(), s.owner.Client, s.owner.key, s.channel, guest.pub))
	if e := s.next(notices); e.Kind != nostr.KindMemberRemoved || e.Channel() != s.channel {
		s.Errorf("notice = %+v", e)
	}
	refused(s.T, errOf(s.drain(here)), relay.Permanent, "access revoked")
	s.same(s.bot.find(nostr.Filter{Kinds: changes.Kinds, Mentions: list(s.bot.pub), Channels: list(s.channel)}))
}

func ephemeralEvents(s channelEnv) {
	typing := s.bot.key.Sign(s.event(nostr.KindTyping, ""))
	check.ErrorIs(s.T, s.bot.PublishBestEffort(s.Context(), typing), relay.ErrNoSocket)
	sub, _ := s.subscribe(s.owner.connect(), s.filter(nostr.KindTyping))
	s.bot.connect()
	check.NoError(s.T, s.bot.PublishBestEffort(s.Context(), typing))
	s.same(list(s.next(sub)), typing)
	s.same(s.owner.find(s.filter(nostr.KindTyping)))
	check.NoError(s.T, s.bot.PublishBestEffort(s.Context(), s.bot.key.Sign(nostr.Event{Kind: nostr.KindPresence, Content: "online"})))
	check.NoError(s.T, s.bot.try(nostr.Event{Kind: nostr.KindPresence, Content: "offline"}))
}

func frameQuota(s channelEnv) {
	socket := s.bot.connect()
	for range 50 {
		check.Must(socket.Subscribe(s.Context(), s.messages()))
	}
	// The client holds back only the kind of frame that was refused, so each is seen to be.
	r := refused(s.T, socket.Publish(s.Context(), s.bot.key.Sign(s.message())), relay.RateLimited, "quota exceeded")
	if r.RetryAfter < time.Second || r.RetryAfter > 5*time.Second {
		s.Errorf("retry after %s", r.RetryAfter)
	}
	refused(s.T, errOf(s.drain(check.Must(socket.Subscribe(s.Context(), s.messages())))), relay.RateLimited, "quota exceeded")
	s.bot.post(s.message()) // the bridge has a quota of its own
}

func namedUploads(s channelEnv) {
	for _, file := range []struct{ name, start, mime, kept string }{
		{"reports/Q3 résumé.csv", "a,b\n", "application/octet-stream", "Q3 résumé.csv"},
		{`C:\out\line` + "\nbreak.json", `{"a":`, "application/octet-stream", "line_break.json"},
		{strings.Repeat("é", 200) + ".pdf", "%PDF-1.4\n", "application/pdf", strings.Repeat("é", 125) + ".pdf"},
	} {
		data := []byte(file.start + rand.Text())
		blob, err := s.bot.Media.Upload(s.Context(), file.name, data)
		check.NoError(s.T, err)
		if blob.MIME != file.mime || blob.Name != file.kept {
			s.Errorf("%q became %+v", file.name, blob)
		}
		sent := s.bot.post(s.event(nostr.KindMessage, "[file]("+blob.URL+")", blob.Tag()))
		if got := s.owner.Media.Attachments(&s.owner.find(nostr.Filter{IDs: list(sent.ID)})[0]); !slices.Equal(got, list(blob)) {
			s.Errorf("attachments = %+v, want %+v", got, blob)
		}
		if got := check.Must(s.owner.Media.Download(s.Context(), blob, blob.Size)); !bytes.Equal(got, data) {
			s.Errorf("downloaded %q", got)
		}
		check.ErrorIs(s.T, errOf(s.owner.Media.Download(s.Context(), relay.Blob{URL: blob.URL}, blob.Size-1)), relay.ErrTooLarge)
	}
	page := []byte("<!DOCTYPE html><html><body>hi</body></html>")
	// Relays from late August 2026 on store HTML; the fake is the stricter kind.
	if _, err := s.bot.Media.Upload(s.Context(), "page.html", page); err != nil || s.fake != nil {
		refused(s.T, err, relay.Permanent, "disallowed content type")
	}
}

func imageUploads(s channelEnv) {
	picture := image.NewPaletted(image.Rect(0, 0, 8, 8), palette.Plan9)
	rand.Read(picture.Pix)
	var asPNG, asJPEG, asGIF bytes.Buffer
	check.NoError(s.T, png.Encode(&asPNG, picture))
	check.NoError(s.T, jpeg.Encode(&asJPEG, picture, nil))
	check.NoError(s.T, gif.Encode(&asGIF, picture, nil))
	note := []byte("\x00\x00\x00\x05tEXtBy\x00me")
	note = binary.BigEndian.AppendUint32(note, crc32.ChecksumIEEE(note[4:]))
	for mime, file := range map[string]struct {
		data, metadata []byte
		at             int
	}{
		"image/png":  {asPNG.Bytes(), note, asPNG.Len() - 12},
		"image/jpeg": {asJPEG.Bytes(), []byte("\xff\xe1\x00\x08Exif\x00\x00"), 2},
		"image/gif":  {asGIF.Bytes(), []byte("!\xfe\x02me\x00"), asGIF.Len() - 1},
	} {
		blob, err := s.bot.Media.Upload(s.Context(), "chart", file.data)
		check.NoError(s.T, err)
		sent := s.bot.post(s.message(blob.Tag()))
		sent.Tags, sent.Content = nil, "See "+blob.URL+"."
		linked := s.owner.Media.Attachments(&sent)
		if len(linked) != 1 || linked[0].MIME != mime || !bytes.Equal(check.Must(s.owner.Media.Download(s.Context(), linked[0], 1<<20)), file.data) {
			s.Errorf("%s came back as %+v", mime, linked)
		}
		marked := slices.Concat(file.data[:file.at], file.metadata, file.data[file.at:])
		refused(s.T, errOf(s.bot.Media.Upload(s.Context(), "chart", marked)), relay.Permanent, "metadata")
	}
}

func falseAttachments(s channelEnv) {
	// Random text alone could begin with MZ or BM, as a program and a bitmap do.
	blob := check.Must(s.bot.Media.Upload(s.Context(), "notes.txt", []byte("notes "+rand.Text())))
	missing, resized, foreign := blob, blob, blob
	missing.SHA256 = strings.Repeat("a", 64)
	missing.URL = strings.Replace(blob.URL, blob.SHA256, missing.SHA256, 1)
	resized.Size++
	foreign.URL = "https://files.example/media/" + blob.SHA256 + ".bin"
	for words, tag := range map[string]nostr.Tag{
		"nonexistent blob": missing.Tag(), "does not match": resized.Tag(), "local /media/ path": foreign.Tag(),
		"disallowed imeta key": append(blob.Tag(), "name notes.txt"), "only valid for video/mp4": append(blob.Tag(), "duration 3"),
		"thumb must be a local": append(blob.Tag(), "thumb https://files.example/small.jpg"),
	} {
		refused(s.T, s.bot.try(s.message(tag)), relay.Permanent, words)
	}
	refused(s.T, errOf(s.bot.Media.Download(s.Context(), missing, 1<<20)), relay.Permanent, "no such file")
}
