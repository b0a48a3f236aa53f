package delivery

import (
	"encoding/base64"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestAnImageInADataURLBecomesAFile(t *testing.T) {
	const png = "\x89PNG\r\n\x1a\n\x00"
	image := "![a chart](data:image/png;base64," + base64.StdEncoding.EncodeToString([]byte(png)) + ")"
	rest, files, notes := Extract("Two: " + image + "\n" + image + " ![](data:image/svg+xml,%3Csvg/%3E)\n![cut](data:image/gif;base64,R0...)\n`" + image + "`")
	check.Equal(t, "text", rest, "Two: \n \n\n`"+image+"`")
	check.Equal(t, "files", files, []File{{"image.png", []byte(png)}, {"image-2.png", []byte(png)}, {"image.svg", []byte("<svg/>")}})
	check.Equal(t, "notes", notes, []string{"I could not deliver `image.gif`: its content is not valid base64."})
}
