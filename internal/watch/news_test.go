package watch

import "testing"

func TestOnlyWhatLastsIsNews(t *testing.T) {
	n := news{keys: map[string][]string{}}
	for i, round := range []struct{ found, told string }{{"a", "a"}, {"ab", "a"}, {"c", ""}, {"bc", "c"}, {"", ""}, {"c", ""}, {"c", "c"}} {
		var items []item
		for _, key := range round.found {
			items = append(items, item{key: string(key)})
		}
		var told string
		for _, i := range n.lasting("topic", items) {
			told += i.key
		}
		if told != round.told {
			t.Errorf("round %d: got %q, want %q", i+1, told, round.told)
		}
	}
}
