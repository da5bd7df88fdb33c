package kafkaid

import "testing"

func TestNewIDsSurviveTheirTextForm(t *testing.T) {
	for range 1000 {
		id := New()
		parsed, err := Parse(id.String())
		if err != nil || parsed != id || id.String()[0] == '-' {
			t.Fatalf("%s parsed as %s, %v", id, parsed, err)
		}
	}
}

func TestParseReadsKafkasMetadataTopicID(t *testing.T) {
	id, err := Parse("AAAAAAAAAAAAAAAAAAAAAQ")
	if err != nil || id != (ID{15: 1}) || !id.Reserved() {
		t.Fatalf("got %v, %v; want the reserved id 1", [16]byte(id), err)
	}
}

func TestParseRefusesOtherText(t *testing.T) {
	for _, text := range []string{"", "short", "AAAAAAAAAAAAAAAAAAAAAQ==", "AAAAAAAAAAAAAAAAAAAA/Q", "AAAAAAAAAAAAAAAAAAAAAQAA"} {
		if id, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %s, want an error", text, id)
		}
	}
}
