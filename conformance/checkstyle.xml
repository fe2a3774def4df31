<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN"
  "https://checkstyle.org/dtds/configuration_1_3.dtd">
<module name="Checker">
  <module name="FileTabCharacter"/>
  <module name="LineLength">
    <property name="max" value="110"/>
  </module>
  <module name="NewlineAtEndOfFile"/>
  <module name="TreeWalker">
    <module name="AvoidStarImport"/>
    <module name="EmptyBlock"/>
    <module name="Indentation"/>
    <module name="MethodName"/>
    <module name="MissingJavadocType"/>
    <module name="NeedBraces"/>
    <module name="TypeName"/>
    <module name="UnusedImports"/>
    <module name="WhitespaceAround"/>
  </module>
</module>
