package markdown

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
)

func someNames() []string {
	return []string{"Hermes", "Ann", "Ann Lee", "小明", "小明明", "ヘルメス", "민수", "สมชาย", "José", "Strauß", "O'Brien", "ops_bot", "R&D", "Иван", "İpek"}
}

func TestNamesAreFoundInAnyLanguageAndAnyMarkdown(t *testing.T) {
	for text, want := range map[string]string{
		"请@Hermes看一下": "Hermes", "@小明你好": "小明", "@小明明你好": "小明明", "@小明3点开会": "小明", "@小明@Hermes看": "小明|Hermes",
		"サーバー@ヘルメスさん、お願い": "ヘルメス", "@ﾍﾙﾒｽに": "ヘルメス", "@Hermes님이 @민수에게": "Hermes|민수", "안녕@Hermes": "Hermes",
		"ถาม@สมชายหน่อย": "สมชาย", "@Hermesช่วยด้วย": "Hermes", "و@Hermes": "Hermes", "спроси @Hermesа и @ИВАН": "Hermes|Иван",
		"＠Ｈｅｒｍｅｓ，你好": "Hermes", "（＠Ann　Lee）": "Ann Lee", "@Hermes.看一下": "Hermes", "见https://example.org/a，@Hermes看": "Hermes",
		"**@Ann Lee**": "Ann Lee", "_@Ann_": "Ann", "__@Ann__": "Ann", "@**Ann Lee**": "Ann Lee", "[@Ann](https://example.org/@Hermes)": "Ann",
		"@Ann's, @Hermes’s": "Ann|Hermes", `@ops\_bot \@Ann`: "ops_bot|Ann", "@R&amp;D @Ann&nbsp;Lee": "R&D|Ann Lee", "@Ann  Lee": "Ann Lee",
		"@JOSE\u0301 @STRAUSS @o’brien @ipek": "José|Strauß|O'Brien|İpek", "@\u2068Ann Lee\u2069": "Ann Lee", "@Hermes™": "Hermes", "@Ann\nLee": "Ann",
		"@Bob/@Hermes": "Hermes", "cc @Bob+@Eve+@Ann": "Ann", "It is down.@Hermes look": "Hermes", "@scope/pkg/@Ann a/@Ann me+@Ann": "",

		"@Hermesbot 请@Hermesbot看 @Hermes2 @Hermesｂｏｔ": "", `@Ann\_x @Ann` + "\u0301 @Jose @Иванов": "", "@ヘルメスー @สมชายิ": "",
		`me@Hermes me＠Hermes me\@Hermes`: "", "张三@hermes.com 用户@小明.中国 иван@Hermes": "", "https://example.org/看@Hermes 例子.cn/人/@Ann": "",
		"请`@Hermes`看": "",
	} {
		check.Equal(t, text, strings.Join(Mentions(text, someNames()), "|"), want)
	}
}

func TestAnyNameIsFoundWhateverSurroundsIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "part") }
		name, mark := pick(someNames()...), pick("", "*", "**", "_", "***")
		mention := mark + pick("@", "＠") + pick(name, strings.ToUpper(name), strings.ToLower(name)) + mark
		text := pick("", "Ask ", "请", "> ", "- ", "ถาม") + mention + pick("", "看", "さん", "님", "'s", "！", ". Then")
		check.Equal(t, text, Mentions(text, someNames()), []string{name})
		check.Equal(t, "in code", len(Mentions(Code(text), someNames())), 0)
		rest, _ := CutMention(mention+pick(" ", "，", ": ", "\u3000", "! ")+"/stop", someNames())
		check.Equal(t, "after "+mention, rest, "/stop")
	})
}

func TestLeadingMentionIsCutWithItsMarkdown(t *testing.T) {
	for text, want := range map[string]string{
		"[@Ann Lee](nostr:npub1x) /stop": "/stop", "**[@Nobody](https://example.org/a,b)**: /stop": "/stop", "@Hermes/stop": "/stop", "@某人，/stop": "/stop",
		"@Hermes看 /stop": "看 /stop", "@Hermes !cancel": "!cancel", "@Hermes **no**": "**no**", "<@Ann> hi": "hi",
		"> @Hermes /stop": "> @Hermes /stop", "`@Hermes` /stop": "`@Hermes` /stop", "": "",
	} {
		got, found := CutMention(text, someNames())
		check.Equal(t, text, []any{got, found}, []any{want, want != text})
	}
}

func TestEndlessLeadingMentionsAreAllCut(t *testing.T) {
	text := strings.Repeat("@,", 128<<10) + "x"
	for found := true; found; {
		text, found = CutMention(text, nil)
	}
	check.Equal(t, "rest", text, "x")
}
