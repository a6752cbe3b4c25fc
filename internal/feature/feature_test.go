package feature

import (
	"strings"
	"testing"
)

func TestEverySettingReadsBack(t *testing.T) {
	for i := range int(All) + 1 {
		if got, err := Parse(Set(i).String()); got != Set(i) || err != nil {
			t.Errorf("%q gives %#x, %v; want %#x", Set(i), uint8(got), err, i)
		}
	}
}

func TestEnvironment(t *testing.T) {
	for value, want := range map[string]Set{"": Cleanup, "none": None, "all": All, "none,sdma": SDMA, "faults, events": Events | Faults} {
		t.Setenv(Env, value)
		if got, err := FromEnv(Cleanup); got != want || err != nil {
			t.Errorf("%q gives %v, %v; want %v", value, got, err, want)
		}
	}
	for _, value := range []string{"all,evnts", "events,", "ALL"} {
		t.Setenv(Env, value)
		got, err := FromEnv(All)
		if got != None || err == nil || !strings.Contains(err.Error(), Env) || !strings.Contains(err.Error(), strings.Join(words[:], ", ")) {
			t.Errorf("%q gives %v, %v", value, got, err)
		}
	}
}
