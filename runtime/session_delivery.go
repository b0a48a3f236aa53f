package runtime

import "buzz-hermes-acp/runtime/delivery"

// DeliveryInstruction tells the model how to hand over files without a shared disk.
const DeliveryInstruction = `To hand over text files, end your answer with ` +
	`<arc402_delivery>{"files":[{"name":"report.csv","content":"…"}]}</arc402_delivery>, outside any code block.`

const sessionInstructions = "Your answers are shown as Markdown, so use it, whatever you were told about plain text. " + DeliveryInstruction

// File is a file that an answer delivered.
type File = delivery.File

// Delivery separates the answer's text from the files that it delivers. The notes say which
// files could not be delivered, or given to [Front.Attach]. The text keeps its paths if one was not.
func (r Result) Delivery() (text string, files []File, notes []string) {
	text, files, notes = delivery.Extract(r.Answer)
	if r.attached == nil {
		return text, files, notes
	}
	if len(r.attached.notes) == 0 {
		text = r.attached.text
	}
	return text, files, append(notes, r.attached.notes...)
}
