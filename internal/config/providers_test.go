package config

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
)

const allProviders = `config.providers=env, file,dir,vault
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
config.providers.vault.class=com.example.Vault
`

func TestProviders(t *testing.T) {
	t.Setenv("RACK", "hunter2")
	t.Setenv("NESTED", "${env:RACK}")
	file, secret := tempFile(t, "rack = hunter2\n"), tempFile(t, "hunter2\r\n")
	for lines, want := range map[string]string{
		"client.rack=${env:RACK}":                                                                            "hunter2",
		"client.rack=a-${env:RACK}-${env:RACK}":                                                              "a-hunter2-hunter2",
		"client.rack=${file:" + file + ":rack}":                                                              "hunter2",
		"client.rack=${dir:" + path.Dir(secret) + ":file}":                                                   "hunter2",
		"client.rack=${env:RACK}\nconfig.providers.env.param.allowlist.pattern=RA.*":                         "hunter2",
		"client.rack=${file:" + file + ":rack}\nconfig.providers.file.param.allowed.paths=" + path.Dir(file): "hunter2",
	} {
		if s, warnings := mustResolve(t, modern+allProviders+lines); s.Rack != want || warnings != nil {
			t.Errorf("%q: got %q, %v", lines, s.Rack, warnings)
		}
	}
	for lines, want := range map[string]string{
		"client.rack=${env:ABSENT}":                                                "c.properties:8: client.rack: cannot fill in ${env:ABSENT}: the environment variable is not set",
		"client.rack=${env:NESTED}":                                                "want a literal value",
		"client.rack=${file:" + file + ":other}":                                   "no such key",
		"client.rack=${file:rack}":                                                 "want ${provider:path:key}",
		"client.rack=${dir:" + file + ":../file}":                                  "a file in that directory",
		"client.rack=${vault:a:b}":                                                 "config.providers.vault.class must be",
		"client.rack=${other:RACK}":                                                "unless config.providers lists its provider",
		"socket.timeout.ms=${env:RACK}":                                            "invalid value from ${env:RACK}: want an integer",
		"client.rack=${env:RACK}\nconfig.providers.env.param.allowlist.pattern=RA": "does not allow it",
		"client.rack=${file:" + file + ":rack}\nconfig.providers.file.param.allowed.paths=" + file + "s": "does not allow it",
	} {
		wantProblem(t, modern+allProviders+lines, want)
	}
	if err := Check("socket.timeout.ms", "${env:TIMEOUT}"); err != nil {
		t.Errorf("Set refuses a placeholder: %v", err)
	}
}

func TestProvidedValuesAreNeverShown(t *testing.T) {
	for _, value := range []string{"hunter2", "a:b/hunter2 #", `"hunter2"`, strings.Repeat("hunter2 ", 30)} {
		t.Setenv("SECRET", value)
		for _, p := range table {
			if p.name == providersKey {
				continue
			}
			for _, base := range []string{classic, modern + "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n"} {
				if shown := fmt.Sprint(Explain(parse(t, base+allProviders+p.name+"=${env:SECRET}"))); strings.Contains(shown, "hunter2") {
					t.Errorf("%s shows in %s", p.name, shown[max(strings.Index(shown, "hunter2")-80, 0):])
				}
			}
		}
	}
}

func TestFilesOfOtherProducts(t *testing.T) {
	t.Setenv("KUSER", "al")
	t.Setenv("KPASS", "hunter2")
	for name, wantWarned := range map[string][]string{
		"apache": {"fetch.max.bytes"}, "confluent": nil, "providers": nil, "strimzi": nil,
		"msk": {"sasl.mechanism", "sasl.client.callback.handler.class"},
	} {
		p, err := Load("testdata/"+name+".properties", "")
		if err != nil {
			t.Fatal(err)
		}
		if name == "strimzi" {
			p = p.With("ssl.truststore.location", "keystore/testdata/trust.p12").With("ssl.truststore.password", "store-secret").
				With("ssl.keystore.location", "keystore/testdata/both.p12").With("ssl.keystore.password", "store-secret")
		}
		report := Explain(p)
		var warned []string
		for _, w := range slices.DeleteFunc(report.Warnings, Warning.Harmless) {
			warned = append(warned, w.Key)
		}
		if len(report.Problems) > 0 || !slices.Equal(warned, wantWarned) {
			t.Errorf("%s: problems %v, warnings of %v", name, report.Problems, warned)
		}
		s, _, err := Resolve(p)
		if name == "msk" != (err != nil) || err != nil && !strings.Contains(err.Error(), "Config.TokenSource") {
			t.Errorf("%s: %v", name, err)
		}
		if login := s.Broker(nil).SASL; name == "providers" && (login.User != "al" || login.Password != "hunter2") {
			t.Errorf("the login is %v", login)
		}
	}
}

// Only the environment is offered, so that no input reads a file.
func FuzzPlaceholders(f *testing.F) {
	f.Setenv("A", "hunter2")
	for _, seed := range []string{"${env:A}", "${env:A}${env::A}", "${${env:A}:A}", "${env:x:y:z", "$${:}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		p := parse(t, modern+"config.providers=env\nconfig.providers.env.class=EnvVarConfigProvider")
		shown := fmt.Sprint(Explain(p.With("client.id", value).With("max.poll.records", value)))
		if strings.Contains(shown, "hunter2") && !strings.Contains(value, "hunter2") {
			t.Errorf("the variable shows in %s", shown)
		}
	})
}
