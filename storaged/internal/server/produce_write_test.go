package server

import "testing"

func TestStagesAreBoundedAndComeBackEmpty(t *testing.T) {
	const count = 3
	all := stages{limit: count*stageBytes + 1}
	var last *stage
	for i := range count {
		if last = all.borrow(); last == nil {
			t.Fatalf("stage %d was refused", i)
		}
	}
	if all.borrow() != nil {
		t.Fatal("one stage too many was lent")
	}
	last.used = 1
	all.giveBack(last)
	if again := all.borrow(); again == nil || again.used != 0 {
		t.Fatal("no empty stage after one came back")
	}
}
