package hermes

// This file is the wire format of what a server says about itself.

// healthReply answers GET /health.
type healthReply struct {
	Version string `json:"version"`
}

// detailedHealthReply answers GET /health/detailed.
type detailedHealthReply struct {
	PID       int    `json:"pid"`
	State     string `json:"gateway_state"`
	Readiness struct {
		Checks struct {
			Queues struct {
				ActiveRuns *int `json:"active_api_runs"`
			} `json:"background_queues"`
		} `json:"checks"`
	} `json:"readiness"`
}

// The states of a gateway that is going away.
const (
	gatewayDraining = "draining"
	gatewayStopped  = "stopped"
)

// capabilitiesReply answers GET /v1/capabilities.
type capabilitiesReply struct {
	Model    string `json:"model"`
	Features struct {
		RunSubmission       bool `json:"run_submission"`
		RunEvents           bool `json:"run_events_sse"`
		RunStop             bool `json:"run_stop"`
		RunSteer            bool `json:"run_steer"`
		RunApprovalResponse bool `json:"run_approval_response"`
		SessionResources    bool `json:"session_resources"`
		ModelOptions        bool `json:"model_options"`
		UnknownResolution   bool `json:"run_unknown_resolution"`
		Idempotency         struct {
			Supported bool  `json:"supported"`
			Durable   *bool `json:"durable"` // true unless it says otherwise
		} `json:"runs_idempotency"`
	} `json:"features"`
}

// modelsReply answers GET /v1/models: the profile's own name, and then its model routes.
type modelsReply struct {
	Data []modelRoute `json:"data"`
}

type modelRoute struct {
	ID   string `json:"id"`
	Root string `json:"root"` // the model to which it leads
}

// modelOptionsReply answers GET /api/model/options.
type modelOptionsReply struct {
	Model     string `json:"model"` // the default
	Providers []struct {
		Name    string   `json:"name"`
		Current bool     `json:"is_current"`
		Models  []string `json:"models"`
	} `json:"providers"`
}

// skillsReply answers GET /v1/skills.
type skillsReply struct {
	Data []skill `json:"data"`
}

type skill struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}
