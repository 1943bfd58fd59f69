# One server, from the same pom as the tests use. BASE needs a JDK 17, Maven and bash.
ARG BASE=maven:3.9-eclipse-temurin-17
FROM ${BASE}

# A directory beside this file, such as kafka-0.8.2.1.
ARG SERVER
WORKDIR /opt/server
COPY ${SERVER}/pom.xml ./
RUN mvn -B -q dependency:copy-dependencies -DoutputDirectory=lib \
 && mkdir /data && chown nobody /data
COPY *.properties *.sh ./
USER nobody
ENTRYPOINT ["bash"]
