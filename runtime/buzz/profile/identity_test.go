package profile

import (
	"bytes"
	"context"
	"encoding/json"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// newProcess returns a publisher that remembers nothing, as after a restart.
func newProcess(env *buzztest.Env) *Publisher {
	dir := directory.New(directory.Options{Relay: env.Client, Self: env.Self(), Log: env.Log})
	return &Publisher{Relay: env.Client, Directory: dir, Signer: env.Signer, DefaultName: "Hermes", Log: env.Log}
}

func publishPicture(env *buzztest.Env, setting string) (link string) {
	_, err := newProcess(env).Publish(context.Background(), Profile{Picture: setting}, nil)
	check.NoError(env.T, err)
	var f fields
	check.NoError(env.T, json.Unmarshal([]byte(env.Texts(nostr.KindProfile)[0]), &f))
	check.Equal(env.T, "is_agent", string(f["is_agent"]), "true")
	return f.text("picture")
}

func TestAPictureIsUploadedCleanAndOnlyWhenItChanges(t *testing.T) {
	path := filepath.Join(t.TempDir(), "me.png")
	buzztest.RunOn(t, relaytest.Options{Later: true}, func(env *buzztest.Env) {
		write := func(side int) {
			var data bytes.Buffer
			check.NoError(env.T, png.Encode(&data, image.NewGray(image.Rect(0, 0, side, side))))
			check.NoError(env.T, os.WriteFile(path, append(data.Bytes(), "taken at home"...), 0o600))
		}
		write(2)
		first := publishPicture(env, path)
		reader := env.Relay.Client(env.Owner)
		defer reader.Close()
		shown, err := reader.Media.Download(context.Background(), relay.Blob{URL: first}, maxPictureSize)
		check.NoError(env.T, err)
		check.Lacks(env.T, string(shown), "taken at home")

		calls := env.Relay.Calls()
		check.Equal(env.T, "after a restart", publishPicture(env, "file://"+path), first)
		check.Equal(env.T, "calls", env.Relay.Calls()-calls, 1)

		check.Equal(env.T, "with a missing file", publishPicture(env, path+".gone"), first)
		check.NoError(env.T, os.WriteFile(path, []byte("not an image"), 0o600))
		check.Equal(env.T, "with a text file", publishPicture(env, path), first)
		write(3)
		second := publishPicture(env, path)
		check.Equal(env.T, "a new image is uploaded", second != first && strings.Contains(second, "/media/"), true)
		check.Equal(env.T, "a data URL", publishPicture(env, "data:image/svg+xml,x"), "data:image/svg+xml,x")
	})
}

func TestIsAgentMarksAnotherKeyAsAnAgent(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		dir := newProcess(env).Directory
		for content, want := range map[string]bool{`{"is_agent":true}`: true, `{"is_agent":false}`: false, `{"is_agent":"true"}`: false} {
			key := nostr.GenerateKey()
			env.Relay.Seed(key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: content}))
			dir.LoadProfiles(context.Background(), key.Public())
			check.Equal(env.T, content, dir.IsAgent(key.Public(), env.Channel), want)
		}
	})
}

func TestTheOwnersDMIsOpenedOnce(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		ctx := context.Background()
		check.Must(relaytest.OpenDM(ctx, env.Client, env.Signer.Key, env.Owner.Public(), nostr.GenerateKey().Public()))
		for _, want := range []int{1, 0} {
			pub := newProcess(env)
			channels := check.Must(pub.Directory.FetchJoined(ctx))
			calls := env.Relay.Calls()
			pub.OpenOwnerDM(ctx, env.Owner.Public(), channels)
			pub.OpenOwnerDM(ctx, env.Owner.Public(), channels)
			check.Equal(env.T, "calls", env.Relay.Calls()-calls, want)
			check.Equal(env.T, "channels", len(check.Must(pub.Directory.FetchJoined(ctx))), 3)
		}
	})
}
