package hermes

// jobsReply answers GET /api/jobs.
type jobsReply struct {
	Jobs *[]listedJob `json:"jobs"`
}

type listedJob struct {
	ID         string   `json:"id"`
	Prompt     string   `json:"prompt"`
	Skills     []string `json:"skills"`
	Script     string   `json:"script"`
	Deliver    string   `json:"deliver"`
	Schedule   string   `json:"schedule_display"`
	State      string   `json:"state"`
	NoAgent    bool     `json:"no_agent"`
	NextRun    string   `json:"next_run_at"`
	LastRun    string   `json:"last_run_at"`
	LastStatus string   `json:"last_status"`
	LastError  string   `json:"last_error"`
	When       struct {
		Kind string `json:"kind"`
	} `json:"schedule"`
	Repeat struct {
		Times     int `json:"times"` // 0 is for ever
		Completed int `json:"completed"`
	} `json:"repeat"`
	Execution struct {
		Began  string `json:"claimed_at"`
		Source string `json:"source"` // "direct" if it was started by hand
		Status string `json:"status"` // "unknown" if Hermes died during it
	} `json:"latest_execution"`
}

func (j listedJob) lastRun() float64 { return unixSeconds(parseTime(j.LastRun)) }

// lastFailed reports whether the latest run failed. Later versions name some failures, such as "blocked_config".
func (j listedJob) lastFailed() bool {
	return j.LastStatus == "error" || j.LastStatus != "ok" && j.LastError != ""
}
