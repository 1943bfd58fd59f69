// Package deploy holds what defines the real servers: one Maven pom per server
// version, shared by the tests and by the images of docker-compose.yml.
package deploy

import "embed"

// Poms holds NAME/pom.xml for each server, such as kafka-0.8.2.1/pom.xml.
//
//go:embed */pom.xml
var Poms embed.FS
