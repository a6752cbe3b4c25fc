package check

import (
	"encoding/xml"
	"fmt"
	"io"
	"strconv"
	"time"
)

type junitSuite struct {
	Name       string          `xml:"name,attr"`
	Tests      int             `xml:"tests,attr"`
	Failures   int             `xml:"failures,attr"`
	Errors     int             `xml:"errors,attr"`
	Skipped    int             `xml:"skipped,attr"`
	Time       string          `xml:"time,attr"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }

func writeJUnit(w io.Writer, r *Report) error {
	suite := junitSuite{Name: "kfdcheck", Failures: r.count(Fail), Skipped: r.count(Skip)}
	if r.Simulated {
		suite.Name += ".simulated" // dashboards seldom show properties
	}
	for _, p := range []junitProperty{
		{"simulated", strconv.FormatBool(r.Simulated)}, {"profile", r.Profile}, {"fault", r.Fault},
		{"driver", r.Driver}, {"gpu", r.GPU}, {"gokfd", r.Gokfd}, {"system", r.System},
		{"features", r.Features}, {"earned_features", r.Earned},
	} {
		if p.Value != "" {
			suite.Properties = append(suite.Properties, p)
		}
	}
	for _, v := range r.Verdicts {
		suite.Properties = append(suite.Properties, junitProperty{"verdict." + v.Runtime, v.describe()})
	}
	var total time.Duration
	for _, res := range r.Results {
		total += res.Duration
		c := junitCase{Name: res.title(r.Rounds), Class: suite.Name, Time: seconds(res.Duration)}
		switch res.Status {
		case Fail:
			c.Failure = &junitMessage{firstLine(res.Failure.Error), res.explanation("")}
		case Skip:
			c.Skipped = &junitMessage{Message: res.Note}
		default:
			if c.Output = res.Note; res.Defect != nil {
				c.Output += "\n" + res.explanation("")
			}
		}
		suite.Cases = append(suite.Cases, c)
	}
	if r.Reason != "" { // an empty or unfinished suite must not look like a pass
		c := junitCase{Name: "run", Class: suite.Name, Time: seconds(0)}
		if reason := (&junitMessage{Message: r.Reason}); r.Status == NoGPU {
			c.Skipped, suite.Skipped = reason, 1
		} else {
			c.Error, suite.Errors = reason, 1
		}
		suite.Cases = append(suite.Cases, c)
	}
	suite.Tests, suite.Time = len(suite.Cases), seconds(total)
	doc, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, doc)
	return err
}
