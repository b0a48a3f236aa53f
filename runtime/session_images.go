package runtime

import (
	"encoding/json"
	"time"

	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// No backend keeps an image beyond its turn, so it is shown again in this many more, for this long.
const (
	ImageTurns = 5
	ImageLife  = 24 * time.Hour
)

// shownAgain ends an input that has the images of an earlier one.
const shownAgain = "The attached images are those of an earlier message, shown again in case they still matter."

// recentImages are the images of the latest prompt that had any, as one turn of a session finds them.
type recentImages struct {
	session SessionID
	stored  store.KeptImages
}

func loadRecentImages(tx *store.Tx, id ConversationID) recentImages {
	conv, _ := store.ConversationsIn(tx).Get(id)
	return recentImages{conv.Session, store.ImagesOf(tx, conv.Session).Load()}
}

// addTo gives them to an input that has none of its own.
func (r recentImages) addTo(in Input) Input {
	if len(in.Images) > 0 || time.Since(r.stored.AddedAt.Time()) >= ImageLife {
		return in
	}
	_ = json.Unmarshal(r.stored.Images, &in.Images) // update wrote it
	return in.WithNote(shownAgain)
}

// update counts a turn against them, or keeps the turn's own images in their place. After a failure none
// are kept, since a model that takes no images would fail the next turns too.
func (r recentImages) update(tx *store.Tx, own []Image, failed bool) {
	kept, next := store.ImagesOf(tx, r.session), r.stored
	next.TurnsLeft--
	if len(own) > 0 {
		encoded, _ := textutil.JSON(own) // strings and bytes always encode
		next = store.KeptImages{Images: encoded, TurnsLeft: ImageTurns, AddedAt: store.MillisOf(time.Now())}
	}
	switch {
	case next.TurnsLeft > 0 && !failed:
		kept.Save(next)
	case r.stored.TurnsLeft > 0:
		kept.Delete()
	}
}
