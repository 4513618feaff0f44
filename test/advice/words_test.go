package advice

import (
	"regexp"
	"testing"
)

// privateWords are hard for a reader of English as a second language, or are not what etcd and Terraform write.
var privateWords = map[string]string{
	`\bfound(s|ed|ing|ers?)\b|\bfound (the|a|its) (new )?cluster|refound(ed|ing)`: "create a new cluster",
	`ha(s|ve|d) (never )?served`:                              "has run before",
	`(cannot|could not) be (seen|looked)`:                     "is unreachable",
	`\bdial(s|led|ling)?\b[^-]`:                               "connect",
	`\b(set|sets|setting) .*\baside\b`:                        "rename the data",
	`back as it was|put back\b`:                               "roll back",
	`hands? (over )?(the )?leadership`:                        "transfer leadership",
	`\bretir(e|es|ed|ing)\b`:                                  "uninstall",
	`would cost the quorum`:                                   "the quorum would be lost",
	`at hand|which the host runs`:                             "not found; detected",
	`\b(look(s|ed|ing)?|surveys?|inquires?|examine[sd]?)\b`:   "observe; probe",
	`\b(wanted|wish(es)?|settle[sd]?)\b|\b(you|files) want\b`: "desired",
}

func TestMessagesUsePlainWords(t *testing.T) {
	texts := readSource(t, "../..").texts
	for pattern, instead := range privateWords {
		private := regexp.MustCompile(`(?i)` + pattern)
		for _, text := range texts {
			if word := private.FindString(text.text); word != "" {
				t.Errorf("%s:%d: %q is in %q; write: %s", text.file, text.line, word, text.text, instead)
			}
		}
	}
}
