package hermestest

import "strings"

// SpeechFile is what the text_to_speech tool says that it wrote.
const SpeechFile = "/tmp/speech.ogg"

// speechTags are the lines with which that tool names its file, and asks for it to be sent as a voice message.
const speechTags = "[[audio_as_voice]]\nMEDIA:" + SpeechFile

func speechResult() result {
	return result{body: object{"success": true, "file_path": SpeechFile, "media_tag": speechTags}}
}

// withSpeech adds the tags of a file that the turn made to an answer that names no file, as Durable does.
func (a *agent) withSpeech(answer string) string {
	spoke := strings.Contains(strings.Join(a.prompt.ToolResults, ""), "MEDIA:"+SpeechFile)
	if !spoke || strings.Contains(answer, "MEDIA:") {
		return answer
	}
	return answer + "\n" + speechTags
}
